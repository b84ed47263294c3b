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
pending:
  description: Whether a change waits for running jobs to end.
  returned: success
  type: bool
"""

import json
import os
import shutil
from pathlib import Path
from typing import Any

from ansible.module_utils.basic import AnsibleModule
from ansible_collections.larkpool.htcondor.plugins.module_utils import agent_service as service
from ansible_collections.larkpool.htcondor.plugins.module_utils import host_network
from ansible_collections.larkpool.htcondor.plugins.module_utils.agent_client import (
    RUN_DIR,
    SETTINGS_FILE,
    UNIT,
    VERSION,
    AgentError,
)
from ansible_collections.larkpool.htcondor.plugins.module_utils.host_network import HostNetworkError
from ansible_collections.larkpool.htcondor.plugins.module_utils.port_qos import wraps
from ansible_collections.larkpool.htcondor.plugins.module_utils.rates import MAX_RATE, MBIT

# Of a detected link, jobs can reserve 90%. Jobs with no request keep another 5%, and the host the last 5%.
_ADVERTISED_PERCENT, _FLOOR_PERCENT = 90, 5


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
    if plan["layout"]["datapath"] == "kernel" and not os.path.isdir("/sys/module/openvswitch"):
        modprobe = module.get_bin_path("modprobe")
        if not modprobe or module.run_command([modprobe, "--dry-run", "openvswitch"])[0]:
            raise HostNetworkError(
                "this kernel has no openvswitch module: install it or, in a container, "
                "set job_network_datapath to userspace"
            )
    floor = plan["floor"] or max(bandwidth * _FLOOR_PERCENT // _ADVERTISED_PERCENT, MBIT)
    if vsctl := module.get_bin_path("ovs-vsctl"):
        version = module.run_command([vsctl, "--version"], check_rc=True)[1].splitlines()[0].split()[-1]
        if wraps(bandwidth + floor, version):
            raise HostNetworkError(
                f"Open vSwitch {version} can't shape above 34 Gbit/s: upgrade it to 3.2, "
                "or set job_network_bandwidth to 32Gbit or less"
            )
    return {
        "version": VERSION,
        "enabled": True,
        "layout": {**plan["layout"], "mtu": host_network.mtu(uplink), "bridge": bridge},
        "bandwidth": bandwidth,
        "floor": floor,
        "ready": plan["ready"] or min(max(os.cpu_count() or 0, 16), 64),
        "loopback_ports": plan["loopback_ports"],
        "condor_port": plan["condor_port"],
    }


def write(module: AnsibleModule, files: dict[str, str | None]) -> list[dict[str, str]]:
    """Write the files, or remove those that are None. Returns the differences."""
    differences = []
    for name, wanted in files.items():
        path = Path(name)
        found = path.read_text(errors="replace") if path.exists() else None
        if found == wanted:
            continue
        differences.append({"before_header": name, "after_header": name, "before": found or "", "after": wanted or ""})
        if module.check_mode:
            continue
        if wanted is None:
            path.unlink()
            continue
        path.parent.mkdir(parents=True, exist_ok=True)
        draft = path.with_name(f".{path.name}.new")
        draft.write_text(wanted)
        draft.replace(path)
    return differences


def as_json(settings: dict[str, Any]) -> str:
    return json.dumps(settings, indent=2) + "\n"


def run_agent(module: AnsibleModule, files_changed: bool) -> tuple[list[str], dict[str, Any] | None]:
    """Returns what had to be done, and the agent's status afterwards."""
    found, idle = service.status(), service.idle_units()
    restart = files_changed or not service.is_current(found)
    actions = [f"start {unit}" for unit in idle] + ([f"restart {UNIT}"] if restart and UNIT not in idle else [])
    if actions and not module.check_mode:
        service.systemctl("daemon-reload")
        service.systemctl("enable", UNIT)
        if restart:
            service.systemctl("restart", UNIT)
        if idle:
            service.systemctl("start", *idle)
    if not actions and (surveyed := service.status(survey=True, mend=not module.check_mode)):
        actions = [f"mend: {fault}" for fault in surveyed["drift"]]
    return actions, found if module.check_mode else service.wait_until_settled()


def present(module: AnsibleModule) -> dict[str, Any]:
    if module.check_mode and not module.get_bin_path("ip"):
        return {"diff": [], "actions": [f"start {UNIT}, once its packages are installed"], "pending": False}
    settings = resolve(module)
    files: dict[str, str | None] = {
        service.MARKER_FILE: "on\n",
        SETTINGS_FILE: as_json(settings),
        service.BANDWIDTH_FILE: f"{service.BANDWIDTH_MACRO} = {settings['bandwidth'] // MBIT}\n",
        service.UNIT_FILE: service.UNIT_TEXT,
    }
    diff = write(module, files)
    actions, found = run_agent(module, bool(diff))
    pending = bool(found and found["pending"])
    return {"diff": diff, "actions": actions, "pending": pending, "bandwidth": settings["bandwidth"] // MBIT}


def absent(module: AnsibleModule) -> dict[str, Any]:
    """The agent takes its own network apart after the last job. Its files go only then."""
    actions: list[str] = []
    if os.path.exists(SETTINGS_FILE) and os.path.exists(service.UNIT_FILE):
        settings = {**json.loads(Path(SETTINGS_FILE).read_text()), "enabled": False}
        diff = write(module, {SETTINGS_FILE: as_json(settings)})
        actions, found = run_agent(module, bool(diff))
        if found and found["jobs"]:
            return {"diff": diff, "actions": actions, "pending": True}
    if os.path.exists(service.UNIT_FILE) and not module.check_mode:
        service.systemctl("disable", "--now", UNIT)
        shutil.rmtree(RUN_DIR, ignore_errors=True)
    diff = write(module, dict.fromkeys((service.UNIT_FILE, service.BANDWIDTH_FILE, SETTINGS_FILE)))
    if diff and not module.check_mode:
        service.systemctl("daemon-reload")
    return {"diff": diff, "actions": actions, "pending": False}


def main() -> None:
    module = AnsibleModule(
        argument_spec={
            "state": {"type": "str", "choices": ["present", "absent"], "default": "present"},
            "plan": {"type": "dict"},
            "bridge": {"type": "str"},
        },
        required_if=[("state", "present", ["plan"])],
        supports_check_mode=True,
    )
    os.umask(0o022)
    try:
        result = present(module) if module.params["state"] == "present" else absent(module)
    except (AgentError, HostNetworkError, OSError) as error:
        module.fail_json(msg=str(error))
    if result["pending"]:
        module.warn("A change to job networking waits for this node's running jobs to end.")
    module.exit_json(changed=bool(result["diff"] or result["actions"]), **result)


if __name__ == "__main__":
    main()
