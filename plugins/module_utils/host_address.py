"""The address of a host for which the inventory gives only a name."""

from __future__ import annotations

import ipaddress
import json
import socket
import subprocess

from ansible_collections.larkpool.htcondor.plugins.module_utils.condor_collector import is_local
from ansible_collections.larkpool.htcondor.plugins.module_utils.condor_files import CONFIG_DIR
from ansible_collections.larkpool.htcondor.plugins.module_utils.condor_tools import CondorError

ADDRESS_FILE = "05-larkpool-address.conf"
ADDRESS_MACRO = "LARKPOOL_ADDRESS"


def address_file(manager: str) -> dict[str, str]:
    """The choice stands while the host has that address, so that a change of routes or of DNS restarts nothing."""
    path = CONFIG_DIR / ADDRESS_FILE
    chosen = path.read_text(errors="replace").rpartition("=")[2].strip() if path.exists() else ""
    try:
        address = ipaddress.ip_address(chosen)
        stands = not address.is_loopback and not address.is_unspecified and is_local(chosen)
    except ValueError:
        stands = False
    return {ADDRESS_FILE: f"{ADDRESS_MACRO} = {chosen if stands else _toward(manager)}\n"}


def _toward(manager: str) -> str:
    try:
        targets = sorted(socket.getaddrinfo(manager, 9618, type=socket.SOCK_DGRAM), key=lambda target: target[0])
        with socket.socket(targets[0][0], socket.SOCK_DGRAM) as probe:
            probe.connect(targets[0][4])  # chooses a route, and sends nothing
            address = probe.getsockname()[0]
    except OSError as error:
        raise CondorError(
            f"this host can't find the central manager {manager} ({error.strerror}): set its pool_address"
        ) from None
    # Debian gives a host's own name a loopback address.
    return _on_default_route() or address if ipaddress.ip_address(address).is_loopback else address


def _on_default_route() -> str | None:
    def ip(*args: str) -> list[dict]:
        return json.loads(subprocess.run(["ip", "-json", *args], capture_output=True, check=False).stdout or "[]")

    devices = [
        route["dev"] for family in ("-4", "-6") for route in ip(family, "route", "show", "default") if "dev" in route
    ]
    links = ip("address", "show", "up", "scope", "global", *(["dev", devices[0]] if devices else []))
    return next((info["local"] for link in links for info in link.get("addr_info", []) if "local" in info), None)
