#!/usr/bin/python
# GNU General Public License v3.0+ (see https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: network_policy
short_description: Block, isolate or confine users' jobs, at once
version_added: 0.1.0
author: The Larkpool maintainers
description:
  - Runs on execute points, and needs no controller. Give it the whole group, and again any host that was down.
  - The rule binds running jobs and new ones, and HTCondor's own traffic for them goes on.
  - It outlasts reboots. The playbook C(site) reports it, and keeps it until O(state=absent).
attributes:
  check_mode: {description: Reports what would change without changing it., support: full}
  diff_mode: {description: Shows the operators' rules before and after., support: full}
options:
  action:
    description:
      - V(block) stops all of a job's traffic but HTCondor's own. Open connections stall until it is lifted.
      - V(isolate) stops traffic between a job and the jobs of any other user.
      - V(keep_inside) stops traffic that leaves C(job_network_site_networks).
    type: str
    choices: [block, isolate, keep_inside]
    default: block
  users:
    description: Whose jobs it binds, as V(alice) in the pool's own domain or V(bob@example.org) in another.
    type: list
    elements: str
    aliases: [user]
  projects:
    description: The projects whose jobs it binds.
    type: list
    elements: str
    aliases: [project]
  everyone:
    description: Whether it binds every job, in place of naming users and projects.
    type: bool
    default: false
  allow:
    description: Exceptions to V(block) or V(keep_inside). They replace those of an earlier call for the same user.
    type: list
    elements: dict
    suboptions:
      networks:
        description: Addresses or networks. The default is any.
        type: list
        elements: str
      ports:
        description: Their ports, or ranges such as V(1094-1095). The default is any.
        type: list
        elements: str
      protocol:
        description: The default is both.
        type: str
        choices: [tcp, udp]
  state:
    description: V(absent) lifts the rule. Those of C(job_network_policy) can be lifted only in the inventory.
    type: str
    choices: [present, absent]
    default: present
seealso:
  - module: larkpool.htcondor.sdn_info
"""

EXAMPLES = r"""
- name: Cut a user's jobs off the network
  larkpool.htcondor.network_policy:
    action: block
    user: alice

- name: Keep a project inside the site, but for one server
  larkpool.htcondor.network_policy:
    action: keep_inside
    project: cms
    allow:
      - {networks: 192.0.2.7, ports: 1094}

- name: Lift the block
  larkpool.htcondor.network_policy:
    action: block
    user: alice
    state: absent
"""

RETURN = r"""
rules:
  description: The operators' rules on this node.
  returned: success
  type: list
  elements: dict
jobs:
  description: The running jobs that one of those binds.
  returned: success
  type: list
  elements: str
"""

from ansible.module_utils.basic import AnsibleModule
from ansible_collections.larkpool.htcondor.plugins.module_utils.daemons import AGENT, DaemonError
from ansible_collections.larkpool.htcondor.plugins.module_utils.network_rules import ACTIONS, BLOCK, PROTOCOLS


def main() -> None:
    texts = {"type": "list", "elements": "str"}
    exception = {"networks": texts, "ports": texts, "protocol": {"type": "str", "choices": PROTOCOLS}}
    module = AnsibleModule(
        argument_spec={
            "action": {"type": "str", "choices": ACTIONS, "default": BLOCK},
            "users": {**texts, "aliases": ["user"]},
            "projects": {**texts, "aliases": ["project"]},
            "everyone": {"type": "bool", "default": False},
            "allow": {"type": "list", "elements": "dict", "options": exception},
            "state": {"type": "str", "choices": ["present", "absent"], "default": "present"},
        },
        supports_check_mode=True,
    )
    rule = {key: module.params[key] for key in ("action", "users", "projects", "everyone", "allow")}
    try:
        found = AGENT.ask("rule", rule=rule, present=module.params["state"] == "present", apply=not module.check_mode)
    except DaemonError as error:
        module.fail_json(msg=str(error))
    if found["remaining"]:
        module.warn(f"Still in force: {'; '.join(found['remaining'])}")
    diff = {side: {"rules": found[side]} for side in ("before", "after")}
    module.exit_json(changed=found["before"] != found["after"], rules=found["after"], jobs=found["jobs"], diff=diff)


if __name__ == "__main__":
    main()
