"""What the action plugins of the role pool_keys share. They pass secrets through results, never through arguments."""

from __future__ import annotations

import os
from pathlib import Path
from typing import Any

from ansible.plugins.action import ActionBase
from ansible_collections.larkpool.htcondor.plugins.module_utils.condor_tools import CondorError
from ansible_collections.larkpool.htcondor.plugins.module_utils.trust import Trust
from ansible_collections.larkpool.htcondor.plugins.plugin_utils.inventory import plain
from ansible_collections.larkpool.htcondor.plugins.plugin_utils.key_operations import Survey
from ansible_collections.larkpool.htcondor.plugins.plugin_utils.model import CENTRAL_MANAGERS, Problem
from ansible_collections.larkpool.htcondor.plugins.plugin_utils.options import all_options, coerce
from ansible_collections.larkpool.htcondor.plugins.plugin_utils.run import host_plan


class KeyAction(ActionBase):
    def run(self, tmp: Any = None, task_vars: Any = None) -> dict[str, Any]:
        super().run(tmp, task_vars)
        self.variables, self.name = task_vars, task_vars["inventory_hostname"]
        self.managers = list(task_vars["groups"][CENTRAL_MANAGERS])
        try:
            return self.act()
        except (CondorError, OSError) as error:
            return {"failed": True, "msg": str(error)}

    def act(self) -> dict[str, Any]:
        raise NotImplementedError

    def option(self, name: str) -> Any:
        problems: list[Problem] = []
        value = coerce(plain(self._templar.template(self.variables.get(name))), all_options()[name], name, problems)
        if problems:
            raise CondorError(f"{name}: {problems[0].message}. {problems[0].remedy}")
        return value

    def directory(self, option: str) -> Path:
        if not self.option(option):
            raise CondorError(f"Name a directory on the control node with -e {option}=DIR.")
        return Path(os.path.expanduser(self.option(option))).absolute()

    def plan(self, host: str = "") -> dict[str, Any]:
        return host_plan(host or self.name, self.variables, self._loader)

    def asked(self, register: str = "__pool_keys_answers") -> list[dict[str, Any]]:
        """The results of a loop that the play's first host has run for all."""
        first = self.variables["ansible_play_hosts_all"][0]
        return self.variables["hostvars"].raw_get(first)[register].get("results", [])

    def survey(self) -> Survey:
        return Survey.of({str(answer["item"]): answer for answer in self.asked()}, self.managers)

    def decided(self) -> Trust:
        return Trust.loads(self.variables["__pool_keys_decision"]["trust"])

    def call(self, module: str, **args: Any) -> dict[str, Any]:
        result = self._execute_module(f"larkpool.htcondor.{module}", args, task_vars=self.variables)
        result.pop("invocation", None)
        if result.get("failed"):
            raise CondorError(result.get("msg"))
        return result
