"""An action whose module starts a change that may cut its host off, and must be confirmed over a new connection."""

from __future__ import annotations

import time
from typing import Any

from ansible.errors import AnsibleActionFail, AnsibleConnectionFailure
from ansible.plugins.action import ActionBase

# How long past its timeout a host gets to roll back and say why.
_GRACE = 120


class ConfirmedChange(ActionBase):
    """The module's phase ``start`` returns ``confirm_within``. A failure that is no accident has ``refused``."""

    module: str
    phases: tuple[str, ...] = ("confirm",)
    change = "the change"

    def run(self, tmp: str | None = None, task_vars: dict[str, Any] | None = None) -> dict[str, Any]:
        super().run(tmp, task_vars)
        result = self._call("start", task_vars)
        if timeout := result.pop("confirm_within", None):
            deadline = time.monotonic() + timeout + _GRACE
            for phase in self.phases:
                answer = self._insist(phase, task_vars, deadline)
                if answer.get("failed"):
                    return answer
        return result

    def _call(self, phase: str, task_vars: dict[str, Any] | None) -> dict[str, Any]:
        arguments = {**self._task.args, "phase": phase}
        result = self._execute_module(self.module, arguments, task_vars=task_vars)
        self._remove_tmp_path(self._connection._shell.tmpdir)
        return dict(result)

    def _insist(self, phase: str, task_vars: dict[str, Any] | None, deadline: float) -> dict[str, Any]:
        trouble = ""
        while time.monotonic() < deadline:
            try:
                self._connection.reset()
                answer = self._call(phase, task_vars)
                if answer.get("refused") or not answer.get("failed"):
                    return answer
                trouble = answer.get("msg", "")
            except AnsibleConnectionFailure as error:
                trouble = str(error)
            time.sleep(1)
        raise AnsibleActionFail(
            f"the host has not answered since {self.change}, not even after its rollback: {trouble}"
        )
