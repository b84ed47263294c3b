"""What Larkpool needs to know of the host's own network."""

from __future__ import annotations

import ipaddress
import json
import os
import re
import shutil
import subprocess
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from ansible_collections.larkpool.htcondor.plugins.module_utils.rates import MBIT, wraps

_DEVICES = Path("/sys/class/net")
_OURS = ("lark-", "larkj", "larkpool0")
# The private networks of Docker, Podman and libvirt, which look after their own forwarding.
GUEST_BRIDGE = re.compile(r"(docker|podman|cni-podman|virbr)\d+|docker_gwbridge|br-[0-9a-f]{12}")


class HostNetworkError(Exception):
    """The host's network doesn't fit the inventory."""


def _ip(*arguments: str) -> list[dict[str, Any]]:
    return list(json.loads(subprocess.run(["ip", "-json", *arguments], capture_output=True).stdout or "[]"))


def _routes() -> list[dict[str, Any]]:
    found = _ip("-4", "route", "show") + _ip("-6", "route", "show")
    return [route for route in found if not route.get("dev", "").startswith(_OURS)]


def uplink(named: str | None, own_addresses: Iterable[str]) -> str:
    """The interface named, or else that of the default route, or else the one with the host's pool address."""
    if named:
        if not (_DEVICES / named).exists():
            raise HostNetworkError(f"job_network_interface: this host has no interface {named}")
        return named
    for route in _routes():
        if route["dst"] == "default" and (device := route.get("nexthops", [route])[0].get("dev")):
            return str(device)
    links = [link for link in _ip("address", "show", "scope", "global") if any(link.get("addr_info", ()))]
    links = [link for link in links if not link["ifname"].startswith(_OURS)]
    own = set(own_addresses)
    holders = [link for link in links if any(address.get("local") in own for address in link["addr_info"])] or links
    if len(holders) != 1:
        raise HostNetworkError("with no default route, the uplink is unclear: set job_network_interface")
    return str(holders[0]["ifname"])


def own_addresses(device: str | None = None) -> list[str]:
    """The lasting addresses by which others reach this host, or one of its interfaces."""
    links = [link for link in _ip("address", "show", *(["dev", device] if device else [])) if "addr_info" in link]
    return [
        address["local"]
        for link in links
        if not link["ifname"].startswith(_OURS) and (device or not GUEST_BRIDGE.fullmatch(link["ifname"]))
        for address in link["addr_info"]
        if address["scope"] == "global" and not address.get("temporary")
    ]


def mtu(device: str) -> int:
    return int((_DEVICES / device / "mtu").read_text())


def speed(device: str) -> int:
    """In bit/s, or 0 where the driver doesn't say. A bridge has the speed of its fastest port that leads out."""
    if (_DEVICES / device / "bridge").is_dir():
        ports = [port.name for port in (_DEVICES / device / "brif").iterdir()]
        return max((speed(port) for port in ports if not port.startswith(_OURS)), default=0)
    try:
        return max(int((_DEVICES / device / "speed").read_text()), 0) * MBIT
    except OSError:
        return 0


def refuse_overlap(subnets: Iterable[str]) -> None:
    """A subnet for jobs would hide that part of any network that the host has a route to."""
    routes = [route for route in _routes() if route["dst"] != "default" and "type" not in route]
    for subnet in map(ipaddress.ip_network, subnets):
        for route in routes:
            if subnet.overlaps(ipaddress.ip_network(route["dst"])):  # type: ignore[arg-type]
                raise HostNetworkError(
                    f"job_network_subnets: {subnet} overlaps {route['dst']}, which this host reaches through "
                    f"{route.get('dev', 'several interfaces')}: choose a subnet that the site doesn't use"
                )


def refuse_unfit_ovs(datapath: str, datapath_option: str, rate: int, rate_option: str) -> None:
    if datapath == "kernel" and not os.path.isdir("/sys/module/openvswitch"):
        modprobe = shutil.which("modprobe", path=f"{os.environ['PATH']}:/usr/sbin:/sbin")
        if not modprobe or subprocess.run([modprobe, "--dry-run", "openvswitch"], capture_output=True).returncode:
            raise HostNetworkError(
                "this kernel has no openvswitch module: install it or, in a container, "
                f"set {datapath_option} to userspace"
            )
    if vsctl := shutil.which("ovs-vsctl"):
        version = subprocess.check_output([vsctl, "--version"], text=True).splitlines()[0].split()[-1]
        if wraps(rate, version):
            raise HostNetworkError(
                f"Open vSwitch {version} can't shape above 34 Gbit/s: upgrade it to 3.2, "
                f"or set {rate_option} to 32Gbit or less"
            )
