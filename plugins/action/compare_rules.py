"""Warns of an operator's rule that only some nodes have."""

from __future__ import annotations

from typing import Any

from ansible.plugins.action import ActionBase
from ansible.utils.display import Display


class ActionModule(ActionBase):
    _requires_connection = False

    def run(self, tmp: Any = None, task_vars: Any = None) -> dict[str, Any]:
        super().run(tmp, task_vars)
        results = {
            name: task_vars["hostvars"].raw_get(name).get("__job_network_agent", {})
            for name in task_vars["ansible_play_hosts"]
        }
        nodes = {name: set(result["live_rules"]) for name, result in results.items() if "live_rules" in result}
        for rule in sorted(set().union(*nodes.values())):
            if lacking := [name for name, rules in nodes.items() if rule not in rules]:
                more = f" and {len(lacking) - 5} more" * (len(lacking) > 5)
                Display().warning(
                    f"An operator's rule, {rule}, is missing on {', '.join(lacking[:5])}{more}."
                    " Call network_policy on every execute point, to set it or to lift it."
                )
        return {"changed": False}
