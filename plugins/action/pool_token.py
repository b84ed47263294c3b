"""Signs a host a new token if its own is due or of an old key. That takes no call to a manager for each host."""

from __future__ import annotations

import time
from typing import Any

from ansible_collections.larkpool.htcondor.plugins.module_utils import idtokens
from ansible_collections.larkpool.htcondor.plugins.module_utils.condor_tools import CondorError
from ansible_collections.larkpool.htcondor.plugins.plugin_utils.host_tokens import claims_for
from ansible_collections.larkpool.htcondor.plugins.plugin_utils.key_action import KeyAction


class ActionModule(KeyAction):
    def act(self) -> dict[str, Any]:
        _, args = self.validate_argument_spec({"state": {"default": "present"}})
        if args["state"] != "present":
            return self.call("pool_token", **args)
        trust, security = self.decided(), self.plan()["security"]
        if not security["claims"] or trust.revocation({"host": self.name}):
            return {"skipped": True, "msg": "It is a central manager, or revoked."}
        found = self.call("pool_token")
        present, lifetime = found["claims"], security["lifetime"]
        if not present:
            return found | {"up_to_date": True, "msg": "It has no token yet, and site gives it one."}
        machine = str(present.get("sub", "")).partition("@")[0]
        claims = claims_for(self.name, machine, security["claims"], self.variables["groups"]["all"])
        if any(present.get(name) != claims[name] for name in ("iss", "sub", "scope")):
            raise CondorError(f"The token of {self.name} is for other roles or another pool: run site on it first.")
        is_good = found["key_id"] == trust.current and not idtokens.is_due(present, lifetime, time.time())
        if is_good and not self.option("pool_renew_all"):
            return found | {"up_to_date": True}
        return self.call("pool_token", token=trust.tokens(claims, lifetime)) | {"up_to_date": True}
