"""Runs an Ansible task in this process, as root and in silence."""

from collections.abc import Mapping
from typing import Any

from ansible import constants
from ansible.executor.task_queue_manager import TaskQueueManager
from ansible.playbook.play import Play


class _Quiet(TaskQueueManager):
    def load_callbacks(self) -> None:
        """None, since the command does the printing."""

    def send_callback(self, *_arguments: Any, **_options: Any) -> None:
        """Results are read from what the task leaves."""


def load_play(task: Mapping[str, Any], hosts: str, variables: Any, loader: Any) -> Any:
    # A command line would supply these.
    defaults = {
        "connection": constants.DEFAULT_TRANSPORT,
        "remote_user": constants.DEFAULT_REMOTE_USER,
        "become_method": constants.DEFAULT_BECOME_METHOD,
    }
    play = {**defaults, "hosts": hosts, "gather_facts": False, "become": True, "tasks": [task]}
    return Play.load(play, variables, loader)


def run_play(play: Any, inventory: Any, variables: Any, loader: Any, forks: int = 1) -> None:
    # By default Ansible looks for a result a thousand times a second.
    constants.DEFAULT_INTERNAL_POLL_INTERVAL = 0.02
    manager = _Quiet(inventory, variables, loader, passwords={}, forks=forks)
    try:
        manager.run(play)
    finally:
        manager.cleanup()
