"""Asks a host what its brief says, in one call of the module, and has the answers judged."""

from __future__ import annotations

import contextlib
import re
import signal
import time
from collections.abc import Iterator
from typing import Any

from ansible.errors import AnsibleActionFail, AnsibleError
from ansible.plugins.action import ActionBase
from ansible.utils.display import Display
from ansible_collections.larkpool.htcondor.plugins.plugin_utils.doctor import findings
from ansible_collections.larkpool.htcondor.plugins.plugin_utils.doctor.visit import Visit
from ansible_collections.larkpool.htcondor.plugins.plugin_utils.run import plan_hostvars

_LONGEST_TIMEOUT = 600


class _OverdueError(BaseException):
    """Not an Exception, which the SSH plugin would answer with another attempt."""


@contextlib.contextmanager
def _within(seconds: int) -> Iterator[None]:
    """A connection that was open when its host went silent has no limit of its own."""

    def give_up(*_: object) -> None:
        raise _OverdueError(f"no answer in {seconds} s")

    earlier = signal.signal(signal.SIGALRM, give_up)
    signal.alarm(seconds)
    try:
        yield
    finally:
        signal.alarm(0)
        signal.signal(signal.SIGALRM, earlier)


class ActionModule(ActionBase):
    def run(self, tmp: Any = None, task_vars: Any = None) -> dict[str, Any]:
        _, args = self.validate_argument_spec(
            {
                "timeout": {"type": "int", "default": 30},
                "step": {"type": "str", "choices": ["both", "examine", "report"], "default": "both"},
            }
        )
        if not 1 <= args["timeout"] <= _LONGEST_TIMEOUT:
            raise AnsibleActionFail(f"timeout is {args['timeout']}: give from 1 to {_LONGEST_TIMEOUT} seconds")
        step, name, chosen = args["step"], task_vars["inventory_hostname"], task_vars["ansible_play_hosts_all"]
        visit = Visit(self._task.get_play()._uuid, "" if step == "report" else self._task._uuid)
        errors = visit.prepare(lambda: plan_hostvars(task_vars["groups"], task_vars["hostvars"], self._loader), chosen)
        if step == "report":
            found = findings.report(errors, 0) if errors else visit.report(chosen)
            Display().display("\n".join(findings.lines(found)))
            return _result(found)
        patience = 3 * args["timeout"] + 30
        if brief := visit.begin(name):
            # A host that is judged at once can't count on a manager's listing, whose turn may come later.
            questions = brief["questions"] | ({"listers": []} if step == "both" else {})
            visit.end(name, self._examine(questions, args["timeout"], patience, task_vars))
        if step == "examine":
            return {"changed": False}
        if errors:
            return _result(findings.report(errors, 0))
        together = len(task_vars["ansible_play_hosts"]) == len(task_vars["ansible_play_batch"]) == len(chosen)
        return _result(visit.report([name], patience, together and len(chosen) <= task_vars.get("ansible_forks", 1)))

    def _examine(self, questions: Any, timeout: int, patience: int, task_vars: Any) -> dict[str, Any]:
        asked = time.time()
        try:
            with _within(patience):
                super().run(None, task_vars)
                arguments = {"questions": questions, "timeout": timeout}
                answer = self._execute_module("larkpool.htcondor.doctor", arguments, task_vars=task_vars)
        except (AnsibleError, _OverdueError) as error:
            answer = {"msg": str(error)}
        if "seen" not in answer:
            said = last_words(answer)
            # Without the address, a rack that is down is one finding.
            where = self._connection.get_option("host") if self._connection.has_option("host") else ""
            return {"failure": said.replace(f" {where} ", " ") if where else said}
        now, (began, ended) = time.time(), answer["clock"]
        # The host's work lies within ours, and whatever sticks out is its clock's error.
        offset = max(ended - now, 0) + min(began - asked, 0)
        return {"seen": answer["seen"], "errors": answer["errors"], "time": now, "offset": offset}


def last_words(answer: dict[str, Any]) -> str:
    """Why a module failed. Without pipelining it has a terminal, so that is in its output, and stderr is SSH's."""
    for stream in ("module_stderr", "module_stdout", "msg"):
        lines = map(str.strip, str(answer.get(stream) or "").splitlines())
        if said := [
            line for line in lines if line and not re.fullmatch(r"(Shared c|C)onnection to \S+ closed\.", line)
        ]:
            return said[-1]
    return "the module ended without a word"


def _result(found: dict[str, Any]) -> dict[str, Any]:
    return {"changed": False, "failed": not found["ok"], "msg": findings.summary(found), **found}
