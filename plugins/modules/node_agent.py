#!/usr/bin/python
# GNU General Public License v3.0+ (see https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: node_agent
short_description: Configure and run the agent that gives each job a network
version_added: 0.1.0
author: The Larkpool maintainers
description:
  - Writes the node agent's settings and unit, runs it, and has it mend its bridge and queues.
  - The role C(job_network) calls this with the host's plan. Set that role's variables in place of calling it.
  - Running jobs keep their network through any change. A change of mode, addresses, MTU or datapath, and
    O(state=absent), take effect by themselves once the node is idle, and RV(pending) is true until then.
attributes:
  check_mode: {description: Reports what would change without changing it., support: full}
  diff_mode: {description: Shows the files that change., support: full}
options:
  state:
    description: With V(absent), only this option is read.
    type: str
    choices: [present, absent]
    default: present
  plan:
    description: The C(agent) part of the host's plan, as C(larkpool plan --json) shows it.
    type: dict
  policy:
    description: The C(network_policy.settings) part of the host's plan.
    type: dict
  bridge:
    description: In mode C(bridged), the Linux bridge that holds the uplink.
    type: str
"""

EXAMPLES = r"""
- name: Turn job networking off once the running jobs have ended
  larkpool.htcondor.node_agent:
    state: absent
"""

RETURN = r"""
bandwidth:
  description: What the node advertises, in Mbit/s.
  returned: with O(state=present)
  type: int
actions:
  description: What was done, or would be, besides writing files.
  returned: success
  type: list
  elements: str
live_rules:
  description: The rules that operators have set on this node.
  returned: with O(state=present)
  type: list
  elements: str
pending:
  description: Whether a change waits for running jobs to end.
  returned: success
  type: bool
"""

import os
from typing import Any

from ansible.module_utils.basic import AnsibleModule
from ansible_collections.larkpool.htcondor.plugins.module_utils import daemon_service as service
from ansible_collections.larkpool.htcondor.plugins.module_utils import host_network
from ansible_collections.larkpool.htcondor.plugins.module_utils.daemons import AGENT, DaemonError
from ansible_collections.larkpool.htcondor.plugins.module_utils.host_network import HostNetworkError
from ansible_collections.larkpool.htcondor.plugins.module_utils.node_bandwidth import BANDWIDTH_FILE, BANDWIDTH_MACRO
from ansible_collections.larkpool.htcondor.plugins.module_utils.rates import MAX_RATE, MBIT

# Of a detected link, jobs can reserve 90%. Jobs with no request keep another 5%, and the host the last 5%.
_ADVERTISED_PERCENT = 90
_FLOOR_PERCENT = 5


def resolve(module: AnsibleModule) -> dict[str, Any]:
    """The agent's settings: the plan, and what only the host can tell."""
    plan, bridge = module.params["plan"], module.params["bridge"]
    # In check mode the bridge may not be there yet.
    named = bridge if bridge and os.path.exists(f"/sys/class/net/{bridge}") else plan["interface"]
    uplink = host_network.uplink(named, plan["own_addresses"])
    host_network.refuse_overlap(plan["layout"]["subnets"])
    bandwidth = plan["bandwidth"] or min(host_network.speed(uplink) * _ADVERTISED_PERCENT // 100, MAX_RATE)
    bandwidth -= bandwidth % MBIT
    if not bandwidth:
        raise HostNetworkError(f"{uplink} does not report its speed: set job_network_bandwidth for this host")
    floor = plan["floor"] or max(bandwidth * _FLOOR_PERCENT // _ADVERTISED_PERCENT, MBIT)
    host_network.refuse_unfit_ovs(
        plan["layout"]["datapath"], "job_network_datapath", bandwidth + floor, "job_network_bandwidth"
    )
    return {
        "enabled": True,
        "layout": {**plan["layout"], "mtu": host_network.mtu(uplink), "bridge": bridge},
        "bandwidth": bandwidth,
        "floor": floor,
        "ready": plan["ready"] or min(max(os.cpu_count() or 0, 16), 64),
        "loopback_ports": plan["loopback_ports"],
        "condor_port": plan["condor_port"],
        "uplink": bridge or uplink,
        "policy": module.params["policy"],
    }


def present(module: AnsibleModule) -> dict[str, Any]:
    if module.check_mode and not module.get_bin_path("ip"):
        return {"diff": [], "actions": [f"start {AGENT.unit}, once its packages are installed"], "pending": False}
    settings = resolve(module)
    # Jobs' namespaces are mounts that the starters must see, so no setting may give the agent a mount namespace.
    files = service.files_of(AGENT, settings, service.OVS_UNITS, unit="Before=condor.service\n")
    files[BANDWIDTH_FILE] = f"{BANDWIDTH_MACRO} = {settings['bandwidth'] // MBIT}\n"
    diff = service.write(files, module.check_mode)
    actions, found = service.run(AGENT, bool(diff), module.check_mode, service.OVS_UNITS)
    for warning in found["warnings"] if found else ():
        module.warn(warning)
    state = {"pending": bool(found and found["pending"]), "live_rules": found["live_rules"] if found else []}
    return {"diff": diff, "actions": actions, "bandwidth": settings["bandwidth"] // MBIT, **state}


def absent(module: AnsibleModule) -> dict[str, Any]:
    """The agent takes its own network apart after the last job. Its files go only then."""
    diff, actions, found = service.turn_off(AGENT, module.check_mode, service.OVS_UNITS)
    if found and found["jobs"]:
        return {"diff": diff, "actions": actions, "pending": True}
    return {"diff": service.remove(AGENT, module.check_mode, [BANDWIDTH_FILE]), "actions": actions, "pending": False}


def main() -> None:
    module = AnsibleModule(
        argument_spec={
            "state": {"type": "str", "choices": ["present", "absent"], "default": "present"},
            "plan": {"type": "dict"},
            "policy": {"type": "dict"},
            "bridge": {"type": "str"},
        },
        required_if=[("state", "present", ["plan", "policy"])],
        supports_check_mode=True,
    )
    os.umask(0o022)
    try:
        result = present(module) if module.params["state"] == "present" else absent(module)
    except (DaemonError, HostNetworkError, OSError) as error:
        module.fail_json(msg=str(error))
    if result["pending"]:
        module.warn("A change to job networking waits for this node's running jobs to end.")
    module.exit_json(changed=bool(result["diff"] or result["actions"]), **result)


if __name__ == "__main__":
    main()
