#!/usr/bin/python
# GNU General Public License v3.0+ (see https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: wan_queue
short_description: Change a WAN queue's rates while traffic flows
version_added: 0.1.0
author: The Larkpool maintainers
description:
  - Runs on a host of C(sdn_switches), and changes a project's or a named queue in both directions. It breaks no
    connection and needs no controller.
  - The change outlasts reboots. The playbook C(site) reports it, and keeps it until O(state=planned).
  - Guarantees that add up to more than the link are refused.
attributes:
  check_mode: {description: Reports what would change without changing it., support: full}
  diff_mode: {description: Shows the queue's rates before and after., support: full}
options:
  name:
    description: A project, a named queue, or V(unclassified).
    type: str
    required: true
    aliases: [project, queue]
  state:
    description: V(present) sets the rates given. V(planned) puts back those of the inventory.
    type: str
    choices: [present, planned]
    default: present
  rate:
    description: The guaranteed rate, in Mbit/s or with a unit, as in V(2Gbit).
    type: raw
  max_rate:
    description: The most that the queue gets when others are idle. Below the guarantee, it lowers that too.
    type: raw
seealso:
  - module: larkpool.htcondor.sdn_info
"""

EXAMPLES = r"""
- name: Hold a project to 2 Gbit/s
  larkpool.htcondor.wan_queue:
    name: cms
    max_rate: 2Gbit

- name: Give it back what the inventory says
  larkpool.htcondor.wan_queue:
    name: cms
    state: planned
"""

RETURN = r"""
queues:
  description: Every queue of the link, with its rates in Mbit/s.
  returned: success
  type: list
  elements: dict
  sample: [{name: cms, number: 17, rate: 8, max_rate: 20, changed_live: false}]
"""

from ansible.module_utils.basic import AnsibleModule
from ansible_collections.larkpool.htcondor.plugins.module_utils.daemons import SWITCH, DaemonError
from ansible_collections.larkpool.htcondor.plugins.module_utils.rates import parse_rate


def main() -> None:
    module = AnsibleModule(
        argument_spec={
            "name": {"type": "str", "required": True, "aliases": ["project", "queue"]},
            "state": {"type": "str", "choices": ["present", "planned"], "default": "present"},
            "rate": {"type": "raw"},
            "max_rate": {"type": "raw"},
        },
        required_if=[("state", "present", ["rate", "max_rate"], True)],
        supports_check_mode=True,
    )
    params, planned = module.params, module.params["state"] == "planned"
    try:
        rates = {key: None if params[key] is None else parse_rate(params[key]) for key in ("rate", "max_rate")}
        if planned and set(rates.values()) != {None}:
            raise ValueError("rate and max_rate have no meaning with state=planned")
        found = SWITCH.ask("queue", name=params["name"], planned=planned, apply=not module.check_mode, **rates)
    except (DaemonError, ValueError) as error:
        module.fail_json(msg=str(error))
    differing = [pair for pair in zip(found["before"], found["after"]) if pair[0] != pair[1]]
    diff = [{"before": before, "after": after} for before, after in differing]
    module.exit_json(changed=bool(diff), queues=found["after"], diff=diff)


if __name__ == "__main__":
    main()
