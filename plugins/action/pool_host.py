"""Calls the module pool_host with the host's plan, and with secrets that must be in no task's arguments."""

from __future__ import annotations

import base64
import functools
from typing import Any

from ansible.errors import AnsibleActionFail
from ansible.plugins.action import ActionBase
from ansible.utils.display import Display
from ansible_collections.larkpool.htcondor.plugins.module_utils import idtokens
from ansible_collections.larkpool.htcondor.plugins.module_utils.condor_tools import CondorError
from ansible_collections.larkpool.htcondor.plugins.module_utils.trust import Trust
from ansible_collections.larkpool.htcondor.plugins.plugin_utils.host_tokens import claims_for, key_file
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
        try:
            if previous is None:
                return self._first(args)
            supplied = self._supplied(previous, last_attempt) if previous["needs"] else {}
        except CondorError as error:
            raise AnsibleActionFail(str(error)) from None
        if supplied.get("needs") == "" or not supplied:
            return {**previous, **supplied, "changed": False, "diff": {}}
        result = self._call(args | supplied)
        return result if result.get("failed") else result | {"needs": ""}

    def _first(self, args: dict[str, Any]) -> dict[str, Any]:
        self._refuse_play_variables()
        result, security = self._call(args), self._plan["security"]
        if result.get("failed"):
            return result
        # A manager that has been rebuilt learns from the access points who is revoked.
        result["ask"] = security["issuers"] + (security["witnesses"] if result.get("is_new") else [])
        if result["needs"] != "token":
            return result
        result["claims"] = claims_for(
            self._name, result["machine"], security["claims"], self._variables["groups"]["all"]
        )
        # Any later token is a manager's to give, who knows of revocations, and of a new key in Vault not yet in use.
        # So is an access point's first, which comes with the revocations.
        is_plain = result["is_new"] and idtokens.USER_KEY not in security["keys"]
        if not is_plain or self._task.check_mode or not (token := self._from_vault(result["claims"])):
            return result
        second = self._call(args | {"token": token})
        return second | {"needs": "", "diff": [result["diff"], second.get("diff", {})]}

    def _from_vault(self, claims: dict[str, Any]) -> str:
        key = self._key("pool_signing_key")
        return Trust().with_key(key).tokens(claims, self._plan["security"]["lifetime"]) if key else ""

    def _refuse_play_variables(self) -> None:
        """The plan can't see them, and to go on would silently ignore them."""
        planned = self._variables["hostvars"].raw_get(self._name)
        ours = [name for name in self._variables if name.startswith(_PREFIXES)]
        if unseen := [name for name in ours if name not in planned or planned[name] != self._variables[name]]:
            raise AnsibleActionFail(
                f"{', '.join(unseen)}: set for a play or role, but the site is planned from the inventory alone."
                " Move that to the inventory's group_vars, or give it with -e."
            )

    def _supplied(self, previous: dict[str, Any], last_attempt: bool) -> dict[str, Any]:
        """The module's arguments for what was answered to the task before, or else a change of ``previous``."""
        answers = dict(zip(previous["ask"], self._variables["__pool_issued"]["results"], strict=True))
        silent = [
            f"the central manager {name} can't be asked: {answers[name].get('msg')}"
            for name in self._plan["security"]["issuers"]
            if "secret" not in answers[name] and "revoked" not in answers[name]
        ]
        if previous["needs"] == "token":
            supplied = self._token(previous, list(answers.values()), silent, last_attempt)
        else:
            supplied = self._trust(previous, answers, silent)
        if supplied is not None:
            return supplied
        if silent:
            raise CondorError(f"{self._name} needs a {previous['needs']}, but {silent[0]}")
        if last_attempt:
            first = self._plan["security"]["issuers"][0]
            raise CondorError(
                f"{self._name} needs a {previous['needs']}, and the pool has no key yet: converge {first} first."
            )
        return {}

    def _token(
        self, previous: dict[str, Any], answers: list[dict[str, Any]], silent: list[str], last_attempt: bool
    ) -> dict[str, Any] | None:
        if revoked := next((answer["revoked"] for answer in answers if "revoked" in answer), None):
            if last_attempt:
                raise CondorError(revoked)
            return {}  # by then that manager has heard of any admission that it missed
        if signed := [answer for answer in answers if answer.get("secret")]:
            newest = {"token": max(signed, key=lambda answer: answer["generation"])["secret"]}
            if idtokens.USER_KEY not in self._plan["security"]["keys"]:
                return newest
            ledgers = (Trust.loads(answer["ledger"]) for answer in signed)
            return newest | {"trust": functools.reduce(Trust.merged, ledgers).dumps()}
        if previous["can_wait"]:
            Display().warning(
                f"{self._name} keeps a token that is due, as {silent[0] if silent else 'no key is there'}"
            )
            return {"needs": ""}
        return {"token": token} if (token := self._from_vault(previous["claims"])) else None

    def _trust(self, previous: dict[str, Any], answers: dict[str, Any], silent: list[str]) -> dict[str, Any] | None:
        # Imported here because a run that changes nothing seldom gets this far.
        from ansible_collections.larkpool.htcondor.plugins.plugin_utils.key_operations import Survey

        security = self._plan["security"]
        survey = Survey.of(answers, security["issuers"])
        heard = survey.trust
        # A manager that has saved a record never asks the access points again.
        unheard = survey.silent_access_points and not (survey.access_points or survey.managers)
        if unheard:
            Display().warning(
                f"{self._name} has no record of revocations, and no access point answers. If it was rebuilt, it admits"
                " revoked hosts until site has run on it with an access point up."
            )
        if (unheard or heard.digest() == previous["digest"]) and previous["can_wait"]:
            return {"needs": ""}
        if heard.keys or previous["can_wait"]:
            return {"trust": heard.dumps()}
        # Only when every other manager is known to have no key, and only on one of them.
        if security["first_manager"] and not silent:
            return {"trust": None if unheard else heard.dumps(), "keys_to_make": security["keys"]}
        return None

    def _key(self, variable: str) -> bytes:
        return key_file(self._variables["hostvars"][self._name].get(variable))

    def _flock_tokens(self) -> str:
        """From the inventory itself, as the plan holds no secret."""
        if not self._plan.get("flocking", {}).get("sends"):
            return ""
        from ansible_collections.larkpool.htcondor.plugins.plugin_utils.inventory import plain
        from ansible_collections.larkpool.htcondor.plugins.plugin_utils.options import all_options, coerce

        given = plain(self._variables["hostvars"][self._name]["pool_flock_to"])
        return "".join(f"{pool['token']}\n" for pool in coerce(given, all_options()["pool_flock_to"], "", []))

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
            "lifetime": security["lifetime"],
            "issuer": security["issuer"],
            "others": ["managers"] * bool(security["issuers"]) + ["access_points"] * bool(security["witnesses"]),
            "flock_tokens": self._flock_tokens(),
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
