"""The address of a host for which the inventory gives only a name."""

from __future__ import annotations

import ipaddress
import json
import socket
import subprocess
from collections.abc import Sequence

from ansible_collections.larkpool.htcondor.plugins.module_utils.condor_collector import is_local
from ansible_collections.larkpool.htcondor.plugins.module_utils.condor_files import CONFIG_DIR, Knobs
from ansible_collections.larkpool.htcondor.plugins.module_utils.condor_tools import CondorError

ADDRESS_FILE = "05-larkpool-address.conf"
ADDRESS_MACRO = "LARKPOOL_ADDRESS"

_FAMILIES = {0: socket.AF_UNSPEC, 4: socket.AF_INET, 6: socket.AF_INET6}


def address_file(families: Sequence[int], toward: str) -> dict[str, str]:
    """One address of each IP version, where 0 stands for either.

    The choice stands while the host has that address, so that a change of routes or of DNS restarts nothing.
    """
    path = CONFIG_DIR / ADDRESS_FILE
    earlier = Knobs(path.read_text(errors="replace") if path.exists() else "").words(ADDRESS_MACRO)
    chosen = [next((old for old in earlier if _stands(old, each)), "") or _find(each, toward) for each in families]
    return {ADDRESS_FILE: f"{ADDRESS_MACRO} = {', '.join(chosen)}\n"}


def _stands(text: str, family: int) -> bool:
    try:
        address = ipaddress.ip_address(text)
    except ValueError:
        return False
    return family in (0, address.version) and not (address.is_loopback or address.is_unspecified) and is_local(text)


def _find(family: int, manager: str) -> str:
    try:
        targets = sorted(socket.getaddrinfo(manager, 9618, type=socket.SOCK_DGRAM), key=lambda target: target[0])
        for kind, _, _, _, target in targets:
            if _FAMILIES[family] in (socket.AF_UNSPEC, kind):
                with socket.socket(kind, socket.SOCK_DGRAM) as probe:
                    probe.connect(target)  # chooses a route, and sends nothing
                    # Debian gives a host's own name a loopback address.
                    if _stands(address := probe.getsockname()[0], family):
                        return address
    except OSError as error:
        raise CondorError(
            f"this host can't find the central manager {manager} ({error.strerror}): set its pool_address"
        ) from None
    if found := _on_default_route(family):
        return found
    if family:
        raise CondorError(f"this host has no IPv{family} address: give it one, or change its pool_ip or pool_address")
    return "127.0.0.1"


def _on_default_route(family: int) -> str | None:
    def ip(*args: str) -> list[dict]:
        return json.loads(subprocess.run(["ip", "-json", *args], capture_output=True, check=False).stdout or "[]")

    options = [f"-{family}"] if family else ["-4", "-6"]
    devices = [route["dev"] for option in options for route in ip(option, "route", "show", "default") if "dev" in route]
    links = ip("address", "show", "up", "scope", "global", *(["dev", devices[0]] if devices else []))
    found = [
        info["local"]
        for link in links
        for info in link.get("addr_info", [])
        if "local" in info and not info.get("temporary")
    ]
    return next((address for address in found if _stands(address, family)), None)
