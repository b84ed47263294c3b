"""What the host itself is found to need of its firewall: SSH, DHCP, and the ports that HTCondor still uses."""

from __future__ import annotations

import ipaddress
import json
import os
import pwd
import re
import shutil
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from ansible_collections.larkpool.htcondor.plugins.module_utils.firewall_openings import run
from ansible_collections.larkpool.htcondor.plugins.module_utils.firewall_table import HTCONDOR, Service, service


class Listener(NamedTuple):
    port: int
    program: str
    """Empty for the kernel's own."""
    user: int


def _status(pid: int | str, key: str) -> int:
    return int(re.findall(rf"^{key}:\s+(\d+)", Path(f"/proc/{pid}/status").read_text(errors="replace"), re.M)[0])


def _port_beyond_loopback(end: str) -> int | None:
    address, _, port = end.rpartition(":")
    return None if re.match(r"\[?(127\.|::1\]|::ffff:127\.)", address) or not port.isdigit() else int(port)


def listeners() -> list[Listener]:
    """The TCP ports that other hosts could connect to."""
    found = set()
    for line in run("ss", "--no-header", "--listening", "--tcp", "--numeric", "--processes").splitlines():
        if port := _port_beyond_loopback(line.split()[3]):
            # A program chooses its own name, so only the end of the line is the kernel's word.
            holder = re.search(r'"([^"]*)",pid=(\d+),fd=\d+\)\)\s*$', line)
            with suppress(FileNotFoundError, ProcessLookupError):
                program = re.sub(r"[^\w.-]", "?", holder[1]) if holder else ""
                found.add(Listener(port, program, _status(holder[2], "Uid") if holder else 0))
    return sorted(found)


def configured_ssh_ports() -> set[int]:
    """Those that sshd will use when it next starts."""
    sshd = shutil.which("sshd")
    # -G, unlike -T, works early in a boot, but is new in OpenSSH 9.3.
    settings = sshd and (run(sshd, "-G", check=False) or run(sshd, "-T", check=False))
    ends = re.findall(r"^listenaddress (\S+)", settings or "", re.M | re.I)
    return set(filter(None, map(_port_beyond_loopback, ends)))


def control_connection() -> tuple[str, int] | None:
    """The client's address and the server's port. sudo hides them from this process, but not from its ancestors."""
    pid = os.getpid()
    while pid > 1:
        environment = Path(f"/proc/{pid}/environ").read_bytes()
        if found := re.search(rb"(?:^|\0)SSH_CONNECTION=([0-9a-fA-F.:]+)\S* \d+ \S+ (\d+)", environment):
            return found[1].decode(), int(found[2])
        pid = _status(pid, "PPid")
    return None


def tunnel_to(address: str) -> str | None:
    """The VPN's device, if the way to that address leads through one."""
    for route in json.loads(run("ip", "-json", "route", "get", address, check=False) or "[]"):
        (link,) = json.loads(run("ip", "-json", "-details", "link", "show", "dev", route["dev"]))
        if link.get("linkinfo", {}).get("info_kind") in ("wireguard", "tun", "ovpn", "ovpn-dco", "xfrm", "vti"):
            return route["dev"]
    return None


def ssh_ports(listening: Iterable[Listener]) -> list[int]:
    ports = configured_ssh_ports() | {each.port for each in listening if each.program == "sshd" and not each.user}
    for unit in ("ssh.socket", "sshd.socket"):
        shown = run("systemctl", "show", "--property=ActiveState,Listen", unit)
        if "ActiveState=active" in shown:
            ports.update(filter(None, map(_port_beyond_loopback, re.findall(r"Listen=(\S+) \(Stream", shown))))
    if connection := control_connection():
        ports.add(connection[1])
    return sorted(ports)


def is_among(address: str, networks: Iterable[str]) -> bool:
    parsed = ipaddress.ip_address(address)
    return parsed.is_loopback or any(parsed in ipaddress.ip_network(network) for network in networks)


def dhcp() -> Iterator[Service]:
    """An offer comes from another address than the request went to, so it doesn't count as a reply."""
    links = json.loads(run("ip", "-json", "address", "show", "scope", "global"))
    leased = {held["family"] for link in links for held in link.get("addr_info", ()) if held.get("dynamic")}
    if "inet" in leased or run("ip", "-4", "route", "show", "proto", "dhcp"):
        yield service("DHCP", "udp", 68)
    if "inet6" in leased:
        yield service("DHCPv6", "udp", 546, sources=["fe80::/10"])


def covers(services: Iterable[Service], port: int) -> bool:
    return any(each["protocol"] == "tcp" and each["low"] <= port <= each["high"] for each in services)


def still_in_use(
    listening: Iterable[Listener], planned: Sequence[Service], earlier: Sequence[Service], sources: Sequence[str]
) -> list[Service]:
    """HTCondor keeps its old ports until its restart, which waits for its jobs."""
    trusted = {0}
    with suppress(KeyError):
        trusted.add(pwd.getpwnam("condor").pw_uid)
    daemons = [each for each in listening if each.program.startswith("condor_") and each.user in trusted]
    # Behind a shared port, a daemon's own ports are for this host's administrator only.
    if not any(each.program == "condor_master" for each in daemons):
        daemons = [each for each in daemons if each.program == "condor_shared_p"]
    ports = {each.port for each in daemons if not covers(planned, each.port)}
    kept = [
        service(HTCONDOR, each["protocol"], each["low"], each["high"], sources)
        for each in earlier
        if each["purpose"] == HTCONDOR and any(each["low"] <= port <= each["high"] for port in ports)
    ]
    return kept + [service(HTCONDOR, "tcp", port, sources=sources) for port in sorted(ports) if not covers(kept, port)]
