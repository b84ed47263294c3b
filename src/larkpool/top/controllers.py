"""Calls ``sdn_info`` on an inventory's controllers. Ansible runs in this process, so a frame doesn't pay its start."""

import contextlib
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from larkpool.inventory import InventoryError, opened
from larkpool.tasks import load_play, run_play
from larkpool.top import Ask, NoAnswerError

GROUP = "sdn_controllers"
_PATIENCE = 20
"""Seconds that a controller gets beyond the interval."""


class _Controllers:
    def __init__(self, inventory: Any, variables: Any, loader: Any) -> None:
        self._inventory, self._variables, self._loader = inventory, variables, loader
        self._hosts = list(inventory.groups[GROUP].get_hosts()) if GROUP in inventory.groups else []
        if not self._hosts:
            raise NoAnswerError(f"the inventory has no host in {GROUP}; the module job_queue_info has each node's jobs")

    def ask(self, question: Mapping[str, Any]) -> dict[str, Any]:
        """The one that answered last is asked first, so a dead one delays only one frame."""
        causes = []
        for host in self._hosts:
            result = self._call(host, question)
            if "queues" in result:
                self._hosts.sort(key=lambda each: each is not host)
                return {
                    key: value for key, value in result.items() if key not in ("changed", "failed", "ansible_facts")
                }
            # On a host that is an execute point too, the node agent answers in place of a stopped controller.
            cause = result.get("msg") or "its controller is down: see `systemctl status larkpool-controller`"
            causes.append(f"{host.name}: {' '.join(str(cause).split())}")
        raise NoAnswerError("sdn_info failed on every controller", *causes)

    def _call(self, host: Any, question: Mapping[str, Any]) -> dict[str, Any]:
        task = {
            "larkpool.htcondor.sdn_info": dict(question),
            "register": "larkpool_top",
            "timeout": int(question["interval"]) + _PATIENCE,
            "ignore_errors": True,
            "ignore_unreachable": True,
        }
        self._inventory.restrict_to_hosts([host])
        play = load_play(task, GROUP, self._variables, self._loader)
        run_play(play, self._inventory, self._variables, self._loader)
        return dict(self._variables.get_vars(host=host)["larkpool_top"])


@contextlib.contextmanager
def of_inventory(sources: Sequence[str], *options: Any) -> Iterator[Ask]:
    """The options are those of ``opened``."""
    try:
        with opened(sources, *options) as (inventory, variables, loader):
            try:
                yield _Controllers(inventory, variables, loader).ask
            finally:
                loader.cleanup_all_tmp_files()
    except InventoryError as error:
        raise NoAnswerError(*(f"{where}: {fault}. {remedy}" for where, fault, remedy in error.args)) from error
