#!/usr/bin/python
# GNU General Public License v3.0+ (see https://www.gnu.org/licenses/gpl-3.0.txt)
from __future__ import annotations

DOCUMENTATION = r"""
module: uplink_bridge
short_description: Move a host's addresses from its uplink onto a Linux bridge
description:
  - Puts an Ethernet NIC, bond or VLAN on a new Linux bridge, which takes over its MAC, MTU, addresses and routes, also
    those from DHCP and router advertisements. Does nothing where the uplink is a bridge, or is on one.
  - Changes the configuration of systemd-networkd, NetworkManager or ifupdown, so the bridge survives a reboot. Refuses
    on a host that has none of them. In such a container it changes the running network only.
  - The host undoes the move by itself, also across a reboot, unless it gets back every address and route, its gateways
    answer, and the controller then connects anew.
  - Traffic pauses for a few seconds. Open connections survive, except masqueraded ones, so the module refuses
    while jobs run in mode C(nat).
author: The Larkpool maintainers
requirements: [systemd, iproute2]
attributes:
  check_mode:
    description: Makes the whole plan, with its refusals, and leaves the host alone.
    support: full
  diff_mode:
    description: Shows which device holds the addresses and routes, and names the files that change.
    support: full
options:
  state:
    description: V(absent) moves everything back as safely. It leaves a bridge alone that this module did not make.
    type: str
    choices: [present, absent]
    default: present
  uplink:
    description: The device to put on the bridge. By default, or if empty, the one with the default route.
    type: str
  name:
    description: The name of a new bridge.
    type: str
    default: larkbr0
  timeout:
    description: Seconds from the start of the move until it is undone for want of confirmation, from 5 to 3600.
    type: int
    default: 90
  phase:
    description: The part of the move to carry out. The action plugin sets it.
    type: str
    choices: [start, wait, confirm]
    default: start
"""

EXAMPLES = r"""
- name: Put the device with the default route on a bridge
  larkpool.htcondor.uplink_bridge:

- name: Bridge a VLAN whose switch is slow to forward
  larkpool.htcondor.uplink_bridge:
    uplink: bond0.120
    timeout: 180

- name: Give the addresses back to the uplink
  larkpool.htcondor.uplink_bridge:
    state: absent
"""

RETURN = r"""
bridge:
  description: The bridge that holds the host's addresses, or would in check mode.
  returned: when O(state=present)
  type: str
  sample: larkbr0
mtu:
  description: The bridge's MTU.
  returned: when O(state=present)
  type: int
  sample: 9000
manager:
  description: What configures the host's network.
  returned: when the addresses move
  type: str
  sample: systemd-networkd
"""

import json
import re
import time
from typing import Any

from ansible.module_utils.basic import AnsibleModule
from ansible_collections.larkpool.htcondor.plugins.module_utils import uplink_managers
from ansible_collections.larkpool.htcondor.plugins.module_utils import uplink_move as move
from ansible_collections.larkpool.htcondor.plugins.module_utils.daemons import AGENT
from ansible_collections.larkpool.htcondor.plugins.module_utils.uplink_config import Bridge
from ansible_collections.larkpool.htcondor.plugins.module_utils.uplink_managers import Plan
from ansible_collections.larkpool.htcondor.plugins.module_utils.uplink_move import Step, UplinkError

RECORD = move.HOME / "bridge.json"
NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9_.-]{0,14}")
Links = dict[str, dict[str, Any]]


def kind(link: dict[str, Any]) -> str:
    return str(link.get("linkinfo", {}).get("info_kind", ""))


def find_uplink(wanted: str | None, links: Links) -> dict[str, Any]:
    name = wanted or move.default_device("-4") or move.default_device("-6")
    if not name:
        raise UplinkError("this host has no default route: name the uplink")
    found = [link for link in links.values() if name == link["ifname"] or name in link.get("altnames", ())]
    if not found:
        raise UplinkError(f"there is no device {name}; this host has {', '.join(list(links)[:20])}")
    return found[0]


def check_movable(uplink: dict[str, Any], bridge: str, links: Links) -> None:
    name = uplink["ifname"]
    if "master" in uplink:
        raise UplinkError(f"{name} is a port of {uplink['master']}: name the device that holds the host's address")
    if uplink["link_type"] != "ether" or kind(uplink) in ("openvswitch", "tun", "ipvlan", "macvlan"):
        raise UplinkError(f"{name} is of type {kind(uplink) or uplink['link_type']}: bridge a NIC, a bond or a VLAN")
    if bridge in links:
        raise UplinkError(f"a device {bridge} exists already, and {name} is not on it: choose another name")
    if not move.holdings(name)["addresses"]:
        raise UplinkError(f"{name} has no address to move: name the device that holds the host's address")


def check_firewall(source: str, target: str, manager: str) -> None:
    """Rules that name the old device stop matching, which could open the host as well as close it."""
    rules = move.run("-", "nft", "--terse", "list", "ruleset") + move.run("-", "iptables-legacy-save")
    if manager == "NetworkManager":  # It tells firewalld the new device's zone.
        rules = re.sub(r"^table inet firewalld .*?^}", "", rules, flags=re.M | re.S)
    named = {device for pair in re.findall(r'"([^"\s]+)"| -[io] (\S+)', rules) for device in pair}
    if source in named and target not in named:
        raise UplinkError(
            f"the firewall has rules for {source}, which won't apply on {target}: first give it the same rules, or the"
            f" same firewalld zone, for {target}"
        )


def check_no_jobs_behind_nat() -> None:
    """The kernel forgets masqueraded connections when their address leaves its device."""
    if "masquerade" in move.run("-", "nft", "list", "table", "inet", "larkpool_forwarding"):
        status = AGENT.status()
        if status and status["jobs"]:
            raise UplinkError("moving the address would cut the connections of jobs behind NAT: drain this node first")


def begin(module: AnsibleModule, manager: str, forward: Step, back: Step, record: Plan | None) -> dict[str, Any]:
    source, target, files = back["device"], forward["device"], sorted(forward["files"])
    check_firewall(source, target, manager)
    check_no_jobs_behind_nat()
    held = move.holdings(source)
    if not module.check_mode:
        move.greet_gateways(held, source)
        time.sleep(0.3)
        forward = {
            **forward,
            "files": {**forward["files"], str(RECORD): (json.dumps(record), 0o600) if record else None},
        }
        move.start(forward, back, move.holdings(source), module.params["timeout"])
    has = {"addresses": list(held["addresses"]), "routes": [route[3:] for route in held["routes"]]}
    diff = {"before": {source: has}, "after": {target: has, "changed files": files}}
    waiting = {} if module.check_mode else {"confirm_within": module.params["timeout"]}
    return {"changed": True, "manager": manager, "diff": diff, **waiting}


def keep_configured(module: AnsibleModule, record: Plan) -> dict[str, Any]:
    """Put back the files that a reboot needs. The admin's edits to them stay."""
    bridge, wanted = record.forward["device"], record.forward["files"]
    found = {name: move.read_file(name) for name in wanted}
    lost = {}
    for name, content in found.items():
        original, written = record.back["files"][name], wanted[name]
        if not content or (original and content[0] == original[0]):
            lost[name] = written
        elif written and bridge in written[0] and bridge not in content[0]:
            raise UplinkError(f"{name} no longer mentions {bridge}, so the bridge would not survive a reboot")
    if not module.check_mode:
        move.write_files(lost)
    return {"changed": bool(lost), "diff": {"before": {"lost files": sorted(lost)}, "after": {"lost files": []}}}


def edited_files(record: Plan) -> list[str]:
    """The files that hold neither what the move wrote nor what it found."""
    return [
        name
        for name, written in record.forward["files"].items()
        if (found := move.read_file(name))
        and found[0] not in [content[0] for content in (written, record.back["files"][name]) if content]
    ]


def present(module: AnsibleModule, links: Links, record: Plan | None) -> dict[str, Any]:
    uplink, name = find_uplink(module.params["uplink"], links), module.params["name"]
    holder = links.get(uplink.get("master", ""), uplink)
    if kind(holder) == "bridge":
        ours = record and record.forward["device"] == holder["ifname"]
        result = keep_configured(module, record) if record and ours else {"changed": False}
        return {**result, "bridge": holder["ifname"], "mtu": holder["mtu"]}
    if record and record.forward["device"] in links:
        raise UplinkError(f"Larkpool has put {record.back['device']} on a bridge: first undo that, with state=absent")
    check_movable(uplink, name, links)
    plan = uplink_managers.plan(Bridge(name, uplink["ifname"], uplink["address"], uplink["mtu"]))
    return {**begin(module, *plan, record=plan), "bridge": name, "mtu": uplink["mtu"]}


def absent(module: AnsibleModule, links: Links, record: Plan | None) -> dict[str, Any]:
    if not record:
        return {"changed": False}
    bridge, uplink = record.forward["device"], record.back["device"]
    if edited := edited_files(record):
        raise UplinkError(
            f"{', '.join(edited)} changed since the move, and moving back would lose that:"
            f" undo the edit, or move back by hand and delete {RECORD}"
        )
    if bridge not in links:
        if not module.check_mode:
            move.write_files({**record.back["files"], str(RECORD): None})
        return {"changed": True}
    others = [name for name, link in links.items() if link.get("master") == bridge and name != uplink]
    # In a real run, the role has taken the jobs' gateway off by now.
    if others and not (module.check_mode and others == ["lark-gw"]):
        raise UplinkError(f"removing {bridge} would cut off {', '.join(others)}: take that off the bridge first")
    return begin(module, record.manager, record.back, record.forward, record=None)


def converge(module: AnsibleModule) -> dict[str, Any]:
    params = module.params
    if params["phase"] != "start":
        (move.wait if params["phase"] == "wait" else move.confirm)()
        return {}
    if not NAME.fullmatch(params["name"]):
        raise UplinkError(f"name is {params['name']!r}: a device's name has 1 to 15 letters, digits, '_', '.' or '-'")
    if not 5 <= params["timeout"] <= 3600:
        raise UplinkError(f"timeout is {params['timeout']}: give 5 to 3600 seconds")
    if move.under_way():
        raise UplinkError("an earlier move was never confirmed: wait until the host has rolled it back, and run again")
    links = {link["ifname"]: link for link in move.ip("-details", "link", "show")}
    record = Plan(*json.loads(RECORD.read_text())) if RECORD.exists() else None
    return (present if params["state"] == "present" else absent)(module, links, record)


def main() -> None:
    module = AnsibleModule(
        argument_spec={
            "state": {"type": "str", "choices": ["present", "absent"], "default": "present"},
            "uplink": {"type": "str"},
            "name": {"type": "str", "default": "larkbr0"},
            "timeout": {"type": "int", "default": 90},
            "phase": {"type": "str", "choices": ["start", "wait", "confirm"], "default": "start"},
        },
        supports_check_mode=True,
    )
    try:
        result = converge(module)
    except (UplinkError, OSError) as error:
        module.fail_json(msg=str(error), refused=True)
    module.exit_json(**result)


if __name__ == "__main__":
    main()
