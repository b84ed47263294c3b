"""The rules in force on this node: the inventory's, and those that operators have added. Both outlast a reboot."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ansible_collections.larkpool.htcondor.plugins.module_utils import network_rules
from ansible_collections.larkpool.htcondor.plugins.module_utils.network_rules import ISOLATE, KEEP_INSIDE, Rule

from larkpool.agent.settings import Policy
from larkpool.shared import service

LIVE = "network_policy"
_FILE = Path(network_rules.LIVE_FILE)


class Rulebook:
    def __init__(self, policy: Policy) -> None:
        self._policy = policy
        self._take(service.load(_FILE).get("rules", []))

    def binding(self, user: str, project: str) -> list[Rule]:
        if (user, project) not in self._binding:
            self._binding[user, project] = network_rules.binding(self.rules, user, project)
        return self._binding[user, project]

    def with_change(self, given: Mapping[str, Any], present: bool) -> list[Rule]:
        """The operators' rules with these added or lifted. Each names one user or project, so each can be lifted."""
        policy = self._policy
        projects = [*(name for rule in self.live for name in rule["projects"]), *policy.projects]
        rule = network_rules.parse_rule(given, policy.domain, projects)
        if present and rule["action"] == KEEP_INSIDE and not policy.site_networks:
            raise ValueError(f"{KEEP_INSIDE} needs job_network_site_networks in the inventory, and a run of site")
        if present and rule["action"] == ISOLATE and not policy.job_space["complete"]:
            raise ValueError(f"{ISOLATE} needs job_network_dhcp_pools in the inventory, and a run of site")
        subjects = [{"users": [name], "projects": []} for name in rule["users"]]
        subjects += [{"users": [], "projects": [name]} for name in rule["projects"]]
        rules = {network_rules.describe(each): each for each in self.live}
        for subject in subjects or [{}]:
            name = network_rules.describe(single := {**rule, **subject, "source": LIVE})
            if present:
                rules[name] = single
            else:
                rules.pop(name, None)
        if len(rules) > network_rules.MAX_RULES:
            raise ValueError(
                f"a node holds up to {network_rules.MAX_RULES} live rules: put these in job_network_policy"
            )
        return list(rules.values())

    def replace_live(self, rules: list[Rule]) -> None:
        service.store(_FILE, {"rules": rules}, durable=True)
        if not rules:
            _FILE.unlink()
        self._take(rules)

    def _take(self, live: list[Rule]) -> None:
        self.live, self.rules = live, [*self._policy.rules, *live]
        self.isolating = any(rule["action"] == ISOLATE for rule in self.rules)
        self._binding: dict[tuple[str, str], list[Rule]] = {}


def label(rule: Rule) -> str:
    return f"{network_rules.describe(rule)} ({rule['source']})"
