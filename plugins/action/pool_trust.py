"""Calls the module pool_trust with what was decided. Keys go to managers only."""

from __future__ import annotations

from typing import Any

from ansible_collections.larkpool.htcondor.plugins.plugin_utils.key_action import KeyAction


class ActionModule(KeyAction):
    def act(self) -> dict[str, Any]:
        holder, decision, trust = self._task.delegate_to, self.variables["__pool_keys_decision"], self.decided()
        return self.call(
            "pool_trust",
            trust=(trust if holder in self.managers else trust.public()).dumps(),
            issuer=self.plan(holder)["security"]["issuer"],
            end_sessions=decision["end_sessions"],
            evict=decision["evict"],
        )
