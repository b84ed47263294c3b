#!/usr/bin/python
# GNU General Public License v3.0+ (see https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: sdn_switch
short_description: Configure and run an Open vSwitch on a WAN link
version_added: 0.1.0
author: The Larkpool maintainers
description:
  - Writes the switch keeper's settings and unit, runs it, and has it mend its bridge and queues.
  - The role C(sdn_switch) calls this with the host's plan. Set that role's variables in place of calling it.
  - It takes no interface that has an address or is part of something else, so it can't cut its host off.
attributes:
  check_mode: {description: Reports what would change without changing it., support: full}
  diff_mode: {description: Shows the files that change., support: full}
options:
  state:
    description: With V(absent), only this option is read. The bridge stays, and forwards as a plain switch.
    type: str
    choices: [present, absent]
    default: present
  settings:
    description: The C(sdn_switch.settings) part of the host's plan, as C(larkpool plan --json) shows it.
    type: dict
"""

EXAMPLES = r"""
- name: Remove the queues and go on forwarding
  larkpool.htcondor.sdn_switch:
    state: absent
"""

RETURN = r"""
actions:
  description: What was done, or would be, besides writing files.
  returned: success
  type: list
  elements: str
"""

import json
import os
import socket
from pathlib import Path
from typing import Any

from ansible.module_utils.basic import AnsibleModule
from ansible_collections.larkpool.htcondor.plugins.module_utils import daemon_service as service
from ansible_collections.larkpool.htcondor.plugins.module_utils import host_network, wan_bridge, wan_queues
from ansible_collections.larkpool.htcondor.plugins.module_utils.daemons import SWITCH, DaemonError
from ansible_collections.larkpool.htcondor.plugins.module_utils.host_network import HostNetworkError
from ansible_collections.larkpool.htcondor.plugins.module_utils.ovsdb import OvsdbError


def addresses_of(controllers: list[str]) -> list[str]:
    """One of each, IPv4 first."""
    found = []
    for name in controllers:
        try:
            found.append(str(min(socket.getaddrinfo(name, None), key=lambda each: (each[0], each[4]))[4][0]))
        except socket.gaierror as error:
            raise HostNetworkError(
                f"this host can't resolve the controller {name}: give that a pool_address"
            ) from error
    return found


def check_live_changes(settings: dict[str, Any]) -> None:
    path = Path(wan_queues.LIVE_FILE)
    changes = json.loads(path.read_text())["changes"] if path.exists() else {}
    queues = wan_queues.changed([wan_queues.Queue(**each) for each in settings["queues"]], changes)
    if fault := next(wan_queues.faults(queues, settings["rate"]), None):
        raise DaemonError(
            f"with the rates that operators have set for {', '.join(changes)}, {fault}:"
            " first undo those with `wan_queue name=NAME state=planned`"
        )


def present(module: AnsibleModule) -> tuple[service.Diff, list[str]]:
    settings = module.params["settings"]
    if module.check_mode and not module.get_bin_path("ip"):
        return [], [f"start {SWITCH.unit}, once its packages are installed"]
    wan_bridge.refuse_taken(settings["wan_port"], settings["site_ports"])
    host_network.refuse_unfit_ovs(settings["datapath"], "sdn_switch_datapath", settings["rate"], "sdn_switch_wan_rate")
    check_live_changes(settings)
    settings = {**settings, "enabled": True, "targets": addresses_of(settings["controllers"])}
    diff = service.write(service.files_of(SWITCH, settings, service.OVS_UNITS, online=False), module.check_mode)
    actions, found = service.run(SWITCH, bool(diff), module.check_mode, service.OVS_UNITS)
    for warning in found["warnings"] if found else ():
        module.warn(warning)
    return diff, actions


def absent(module: AnsibleModule) -> tuple[service.Diff, list[str]]:
    _, actions, _ = service.turn_off(SWITCH, module.check_mode, service.OVS_UNITS)
    return service.remove(SWITCH, module.check_mode, [wan_queues.LIVE_FILE]), actions


def main() -> None:
    module = AnsibleModule(
        argument_spec={
            "state": {"type": "str", "choices": ["present", "absent"], "default": "present"},
            "settings": {"type": "dict"},
        },
        required_if=[("state", "present", ["settings"])],
        supports_check_mode=True,
    )
    os.umask(0o022)
    try:
        diff, actions = present(module) if module.params["state"] == "present" else absent(module)
    except (DaemonError, HostNetworkError, OvsdbError, OSError) as error:
        module.fail_json(msg=str(error))
    module.exit_json(changed=bool(diff or actions), diff=diff, actions=actions)


if __name__ == "__main__":
    main()
