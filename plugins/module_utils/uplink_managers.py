"""Finds what configures an uplink, and plans the steps that put it on a bridge and take it off again."""

from __future__ import annotations

import glob
import os
import re
from ipaddress import IPv6Address
from pathlib import Path
from typing import NamedTuple

from ansible_collections.larkpool.htcondor.plugins.module_utils import uplink_config as config
from ansible_collections.larkpool.htcondor.plugins.module_utils.uplink_config import Bridge
from ansible_collections.larkpool.htcondor.plugins.module_utils.uplink_move import (
    Files,
    Step,
    UplinkError,
    ip,
    read_file,
    run,
)

_KEYFILES = "/etc/NetworkManager/system-connections"


class Plan(NamedTuple):
    manager: str
    forward: Step
    back: Step


def plan(bridge: Bridge) -> Plan:
    for planner in (_networkd, _network_manager, _ifupdown, _container):
        if found := planner(bridge):
            return found
    raise UplinkError(
        f"none of systemd-networkd, NetworkManager and ifupdown configures {bridge.uplink}, so a bridge would not"
        " survive a reboot: put the uplink on a Linux bridge with this host's own tools, and Larkpool will use that"
    )


def _steps(
    manager: str, bridge: Bridge, files: Files, there: list[str], back: list[str], stop: tuple[str, ...] = ()
) -> Plan:
    stops = [command.split() for command in stop]
    originals = {name: read_file(name) for name in files}
    return Plan(
        manager,
        {"device": bridge.name, "stop": stops, "files": files, "start": [command.split() for command in there]},
        {"device": bridge.uplink, "stop": stops, "files": originals, "start": [command.split() for command in back]},
    )


def _text(path: str) -> str:
    return os.fsdecode(Path(path).read_bytes())


def _networkd(bridge: Bridge) -> Plan | None:
    if run("-", "systemctl", "is-active", "systemd-networkd").strip() != "active":
        return None
    status = run("networkctl", "status", "--full", "--lines=0", bridge.uplink)
    source = re.search(r"Network File: (/.*\.network)", status)
    if not source:
        return None
    drop_ins = {
        path.name: str(path)
        for place in ("/usr/lib", "/run", "/etc")
        for directory in ("network.d", f"{Path(source[1]).name}.d")
        for path in Path(place, "systemd/network", directory).glob("*.conf")
    }
    original = "\n".join(map(_text, [source[1], *(drop_ins[name] for name in sorted(drop_ins))]))
    iaid = re.search(r"IAID: ?0x([0-9a-f]+)", status)
    texts = config.networkd(bridge, original, int(iaid[1], 16) if iaid else None)
    stem = f"/etc/systemd/network/00-larkpool-{bridge.name}"
    if Path(source[1]).name < Path(stem).name:
        raise UplinkError(f"{source[1]} would win over {stem}-port.network: rename it to start with 10-")
    files: Files = {stem + ending: (text, 0o644) for ending, text in texts.items()}
    there = ["networkctl reload", *config.clear(bridge.uplink)]
    back = ["networkctl reload", f"- ip link delete {bridge.name}", f"networkctl reconfigure {bridge.uplink}"]
    return _steps("systemd-networkd", bridge, files, there, back)


def _network_manager(bridge: Bridge) -> Plan | None:
    rows = run("-", "nmcli", "--get-values=DEVICE,UUID,FILENAME", "connection", "show", "--active").splitlines()
    active = {device: rest for device, *rest in (row.split(":", 2) for row in rows)}
    if bridge.uplink not in active:
        return None
    status = run("nmcli", "--terse", "--fields=GENERAL.STATE,DHCP4,DHCP6", "device", "show", bridge.uplink)
    if "externally" in status:
        return None
    profile, path = active[bridge.uplink]
    if not path.startswith(_KEYFILES):
        remedy = f"migrate {profile}" if "ifcfg-" in path else f"modify {profile} connection.autoconnect yes"
        raise UplinkError(
            f"NetworkManager's profile for {bridge.uplink} is {path or 'in memory'}, and only a keyfile in {_KEYFILES}"
            f" can be moved: run nmcli connection {remedy}, or, under netplan, set up the bridge there"
        )
    port, new = config.network_manager(bridge, _text(path), _pinned(bridge.uplink, profile, status))
    files: Files = {path: (port, 0o600), f"{_KEYFILES}/larkpool-{bridge.name}.nmconnection": (new, 0o600)}
    # A bond that is activated anew lets go of its ports, and a VLAN falls with its parent.
    tied = [link["ifname"] for link in ip("link", "show") if bridge.uplink in (link.get("master"), link.get("link"))]
    activate = [
        f"nmcli --wait=0 connection up uuid {active[name][0]}" for name in (bridge.uplink, *tied) if name in active
    ]
    reload = "nmcli connection reload"
    back = [f"- nmcli connection down id {bridge.name}", reload, f"- ip link delete {bridge.name}", *activate]
    return _steps("NetworkManager", bridge, files, [reload, *activate], back)


def _pinned(uplink: str, profile: str, status: str) -> dict[str, dict[str, str]]:
    """What NetworkManager derives from a device's name, type or profile, as it is now."""
    pinned: dict[str, dict[str, str]] = {"ipv4": {}, "ipv6": {}}
    for version in "46":
        metrics = [route.get("metric", 0) for route in ip(f"-{version}", "route", "show", "default", "dev", uplink)]
        if metrics:
            pinned[f"ipv{version}"]["route-metric"] = str(min(metrics))
    if client := re.search(r"dhcp_client_identifier = (\S+)", status):
        pinned["ipv4"]["dhcp-client-id"] = client[1]
    for option, key in (("dhcp6_client_id", "dhcp-duid"), ("iaid", "dhcp-iaid")):
        if found := re.search(rf"DHCP6.*:{option} = (\S+)", status):
            pinned["ipv6"][key] = found[1]
    static = run("nmcli", "--escape", "no", "--get-values=ipv6.addresses", "connection", "show", profile).replace(
        ",", " "
    )
    for link in ip("-6", "address", "show", "dev", uplink, "scope", "global", "noprefixroute", "-temporary"):
        for held in link["addr_info"]:
            if held.get("prefixlen") == 64 and f"{held['local']}/64" not in static.split():
                token = IPv6Address(int(IPv6Address(held["local"])) % 2**64)
                pinned["ipv6"].update({"addr-gen-mode": "eui64", "token": str(token)})
    return pinned


def _interfaces_files(path: str, found: dict[str, str]) -> dict[str, str]:
    if path not in found and os.path.isfile(path):
        found[path] = _text(path)
        for keyword, pattern in re.findall(r"^\s*(source|source-directory)\s+(\S+)", found[path], re.M):
            pattern = os.path.join(os.path.dirname(path), pattern) + ("" if keyword == "source" else "/*")
            for name in sorted(glob.glob(pattern)):
                if keyword == "source" or re.fullmatch(r"[\w-]+", os.path.basename(name)):
                    _interfaces_files(name, found)
    return found


def _ifupdown(bridge: Bridge) -> Plan | None:
    if f"{bridge.uplink}={bridge.uplink}" not in run("-", "ifquery", "--state").split():
        return None
    texts = config.ifupdown(bridge, _interfaces_files("/etc/network/interfaces", {}))
    files: Files = {name: (text, os.stat(name).st_mode & 0o7777) for name, text in texts.items()}
    # dhclient keeps its identity in the device's lease file.
    leases = [
        f"- cp /var/lib/dhcp/{name}.{bridge.uplink}.leases /var/lib/dhcp/{name}.{bridge.name}.leases"
        for name in ("dhclient", "dhclient6")
    ]
    ports = [f"- ifup {link['ifname']}" for link in ip("link", "show", "master", bridge.uplink)]
    there = [*leases, f"ifup {bridge.uplink}", *ports, f"ifup {bridge.name}"]
    back = [f"- ip link delete {bridge.name}", f"ifup {bridge.uplink}", *ports]
    stop = (f"ifdown {bridge.name}", f"ifdown {bridge.uplink}", *config.clear(bridge.uplink))
    return _steps("ifupdown", bridge, files, there, back, stop)


def _container(bridge: Bridge) -> Plan | None:
    """A container gets its network from outside at each start, so there is nothing to write."""
    if not os.path.exists("/run/systemd/container"):
        return None
    there = [*bridge.commands(), *config.clear(bridge.uplink), f"ip link set {bridge.name} up"]
    # Only a link that comes up asks for a router advertisement.
    back = [f"- ip link delete {bridge.name}", *(f"ip link set {bridge.uplink} {state}" for state in ("down", "up"))]
    return _steps("none", bridge, {}, there, back)
