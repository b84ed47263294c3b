"""The bridge on an Open vSwitch's WAN link, as its keeper builds it and the controller programs it."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Sequence
from pathlib import Path

from ansible_collections.larkpool.htcondor.plugins.module_utils import host_network, ovsdb
from ansible_collections.larkpool.htcondor.plugins.module_utils.host_network import HostNetworkError
from ansible_collections.larkpool.htcondor.plugins.module_utils.ovsdb import OWNER, from_map

BRIDGE, SITE_BRIDGE = "lark-wan", "lark-site"
WAN_PORT, SITE_PORT = 1, 2
OUTBOUND_SHAPER, INBOUND_SHAPER = 3, 4
"""The ports that have the queues on the userspace datapath."""


def refuse_taken(wan_port: str, site_ports: Sequence[str]) -> None:
    """An interface on a bridge no longer serves its host, nor whatever else was built on it."""
    owners, tls = {}, []
    if os.path.exists(ovsdb.SOCKET):
        with contextlib.suppress(ovsdb.OvsdbError), contextlib.closing(ovsdb.Ovsdb()) as database:
            asked = (ovsdb.select("Port", ["name", "external_ids"]), ovsdb.select("SSL", ["external_ids"]))
            ports, tls = (result["rows"] for result in database.transact(*asked))
            owners = {row["name"]: from_map(row["external_ids"]).get(OWNER) for row in ports}
    if any(OWNER not in from_map(row["external_ids"]) for row in tls):
        raise HostNetworkError("Open vSwitch holds one certificate, and has another's: see `ovs-vsctl get-ssl`")
    for port in (wan_port, *site_ports):
        option, device = (
            "sdn_switch_wan_port" if port == wan_port else "sdn_switch_site_ports",
            Path("/sys/class/net", port),
        )
        if not device.exists():
            raise HostNetworkError(f"{option}: this host has no interface {port}")
        if owners.get(port) in (BRIDGE, SITE_BRIDGE):
            continue
        if addresses := host_network.own_addresses(port):
            raise HostNetworkError(
                f"{option}: {port} has the address {addresses[0]}, which would stop working: use a spare interface"
            )
        if users := [path.name.removeprefix("upper_") for path in device.glob("upper_*")] + ["another OVS bridge"] * (
            port in owners
        ):
            raise HostNetworkError(
                f"{option}: {port} is in use by {users[-1]}: free it first, or use a spare interface"
            )
