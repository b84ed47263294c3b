"""Calls the module pool_host with the host's plan, and with secrets that must be in no task's arguments."""

from __future__ import annotations

import base64
from typing import Any

from ansible.errors import AnsibleActionFail
from ansible.plugins.action import ActionBase
from ansible_collections.larkpool.htcondor.plugins.module_utils import idtokens
from ansible_collections.larkpool.htcondor.plugins.plugin_utils.run import host_plan

_PREFIXES = ("pool_", "host_firewall_", "job_network_", "sdn_controller_", "sdn_switch_", "transfer_server_")


class ActionModule(ActionBase):
    def run(self, tmp: Any = None, task_vars: Any = None) -> dict[str, Any]:
        super().run(tmp, task_vars)
        _, args = self.validate_argument_spec(
            {
                "previous": {"type": "dict"},
                "last_attempt": {"type": "bool", "default": False},
                "renew_token": {"type": "bool", "default": False},
                "drain_timeout": {"type": "int"},
            }
        )
        self._name, self._variables = task_vars["inventory_hostname"], task_vars
        self._plan = host_plan(self._name, task_vars, self._loader)
        previous = args.pop("previous")
        last_attempt = args.pop("last_attempt")
        if previous is None:
            return self._first(args)
        supplied = self._supplied(previous["needs"], last_attempt) if previous["needs"] else {}
        return self._call(args | supplied) if supplied else {**previous, "changed": False, "diff": {}}

    def _first(self, args: dict[str, Any]) -> dict[str, Any]:
        self._refuse_play_variables()
        result = self._call(args)
        if result.get("failed") or result["needs"] != "token":
            return result
        self._check_request(result)
        key = self._key("pool_signing_key")
        if not key or self._task.check_mode:
            return result
        second = self._call(args | {"token": idtokens.mint(key, result["claims"])})
        return second | {"diff": [result["diff"], second.get("diff", {})]}

    def _refuse_play_variables(self) -> None:
        """The plan can't see them, and to go on would silently ignore them."""
        planned = self._variables["hostvars"].raw_get(self._name)
        ours = [name for name in self._variables if name.startswith(_PREFIXES)]
        if unseen := [name for name in ours if name not in planned or planned[name] != self._variables[name]]:
            raise AnsibleActionFail(
                f"{', '.join(unseen)}: set for a play or role, but the site is planned from the inventory alone."
                " Move that to the inventory's group_vars, or give it with -e."
            )

    def _check_request(self, result: dict[str, Any]) -> None:
        """A host tells its own name, and nothing else of its token. It may not tell another host's."""
        machine, planned = result["machine"], self._plan["security"]["claims"]
        if not machine.replace(".", "").replace("-", "").replace("_", "").isalnum() or machine.startswith("localhost."):
            raise AnsibleActionFail(f"{self._name} calls itself {machine!r}: give it a host name of its own.")
        names = {name.lower() for name in self._variables["groups"]["all"]}
        short = machine.partition(".")[0]
        rivals = {machine} & names or {name for name in names if short == name or machine == name.partition(".")[0]}
        if rivals and self._name.lower() not in rivals:
            raise AnsibleActionFail(
                f"{self._name} calls itself {machine}, like the inventory's host {min(rivals)}, so it gets no token:"
                " correct its host name."
            )
        result["claims"] = {"iss": planned["iss"], "scope": planned["scope"], "sub": f"{machine}@{planned['domain']}"}

    def _supplied(self, needs: str, last_attempt: bool) -> dict[str, Any]:
        """The module's arguments for what the central managers answered to the task before."""
        managers = self._plan["security"]["issuers"]
        answers = dict(zip(managers, self._variables["__pool_issued"]["results"], strict=True))
        if secret := next((answer["secret"] for answer in answers.values() if answer.get("secret")), None):
            return {"token" if needs == "token" else "pool_key": secret}
        for manager, answer in answers.items():
            if "secret" not in answer:
                raise AnsibleActionFail(
                    f"{self._name} needs a {needs}, but the central manager {manager} can't be asked: "
                    + str(answer.get("msg"))
                )
        # Only when every other manager is known to have no key, and only on one of them.
        if needs == "key" and self._plan["security"]["first_manager"]:
            return {"keys_to_make": self._plan["security"]["keys"]}
        if last_attempt:
            raise AnsibleActionFail(
                f"{self._name} needs a {needs}, and the pool has no signing key yet: converge {managers[0]} first."
            )
        return {}

    def _key(self, variable: str) -> bytes:
        secret = self._variables["hostvars"][self._name].get(variable)
        return idtokens.scramble(str("" if secret is None else secret).strip().encode())

    def _call(self, args: dict[str, Any]) -> dict[str, Any]:
        pool, security = self._plan["pool"], self._plan["security"]
        given = {
            "pool_key": (idtokens.POOL_KEY, "pool_signing_key"),
            "user_key": (idtokens.USER_KEY, "pool_user_signing_key"),
        }
        planned = {
            "files": self._plan["files"],
            "package": pool["package"],
            "find_address": self._plan["reachability"]["find_address"],
            "claims": security["claims"],
            "keys_needed": security["keys"],
            "keys_to_make": [key for key in security["keys"] if key != idtokens.POOL_KEY or not security["issuers"]],
        } | {
            option: base64.b64encode(self._key(variable)).decode()
            for option, (key, variable) in given.items()
            if key in security["keys"]
        }
        module_args = {name: value for name, value in (planned | args).items() if value not in (None, "")}
        result = self._execute_module("larkpool.htcondor.pool_host", module_args, task_vars=self._variables)
        result.pop("invocation", None)
        return result
