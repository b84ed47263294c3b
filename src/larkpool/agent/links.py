"""The devices that every job's traffic crosses.

    job == veth == bridge == lark-sw ~ lark-gw == the host's stack, or the Linux bridge that holds the uplink
                      \\\\== lark-losw ~ lark-lo == the host's loopback services

On its way across the lark-sw/lark-gw pair a frame is diverted through an IFB device, one for each direction, on
which OVS keeps a queue per job. The diversion and the queues live in the kernel, so they hold whichever daemon dies.
"""

import json
from ipaddress import ip_network

from larkpool.agent.settings import Layout
from larkpool.shared import datapath
from larkpool.shared.system import batch, has_ipv6, has_link, quiet, run, set_sysctls

GATEWAY, TRUNK = "lark-gw", "lark-sw"
LOOPBACK, LOOPBACK_TRUNK = "lark-lo", "lark-losw"
INBOUND, OUTBOUND = "lark-in", "lark-out"
SHAPERS = (INBOUND, OUTBOUND)
# High, because a Linux bridge with no address of its own takes the lowest one among its ports.
GATEWAY_MAC = "fe:4c:4b:00:00:01"
LOOPBACK_MAC = "fe:4c:4b:00:00:02"
LOOPBACK_NET = "127.76.0.0/16"


def gateways(layout: Layout) -> list[str]:
    """The host's address in each of the jobs' subnets, with the prefix length."""
    subnets = [ip_network(subnet) for subnet in layout.subnets]
    return [f"{net[1]}/{net.prefixlen}" for net in subnets if net.version == 4 or has_ipv6()]


def drift(layout: Layout) -> list[str]:
    # Jobs' devices are in another group, and are listed as empty entries.
    listed = json.loads(run("ip", "-json", "address", "show", "group", "default"))
    found = {link["ifname"]: link for link in listed if "ifname" in link}
    names = (GATEWAY, TRUNK, LOOPBACK, LOOPBACK_TRUNK, *SHAPERS)
    if down := [name for name in names if "UP" not in found.get(name, {}).get("flags", ())]:
        return [f"device {name} is missing or down" for name in down]
    held = {f"{address['local']}/{address['prefixlen']}" for address in found[GATEWAY]["addr_info"]}
    faults = [f"{GATEWAY} lacks {address}" for address in gateways(layout) if address not in held]
    if found[GATEWAY].get("master") != layout.bridge:
        faults.append(f"{GATEWAY} is not on {layout.bridge}")
    return faults + [f"traffic goes round {shaper}" for shaper in _undiverted(layout)]


def ensure(layout: Layout) -> None:
    """Make what is missing. The gateway comes up last, once nothing can pass it unshaped."""
    makers = {
        GATEWAY: f"address {GATEWAY_MAC} mtu {layout.mtu} type veth peer name {TRUNK} mtu {layout.mtu}",
        LOOPBACK: f"address {LOOPBACK_MAC} mtu {layout.mtu} type veth peer name {LOOPBACK_TRUNK} mtu {layout.mtu}",
        **dict.fromkeys(SHAPERS, f"mtu {layout.mtu} txqueuelen 1000 type ifb"),
    }
    batch("ip", [f"link add {name} {maker}" for name, maker in makers.items() if not has_link(name)])
    set_sysctls(
        {
            f"ipv4/conf/{LOOPBACK}/route_localnet": 1,
            f"ipv4/conf/{GATEWAY}/send_redirects": 0,
            f"ipv6/conf/{GATEWAY}/accept_dad": 0,
            f"ipv6/conf/{GATEWAY}/accept_ra": 0,
            f"ipv6/conf/{GATEWAY}/disable_ipv6": int(bool(layout.bridge)),
        }
    )
    for name in (GATEWAY, LOOPBACK):
        datapath.of(layout.datapath).prepare(name)
    others = (TRUNK, LOOPBACK, LOOPBACK_TRUNK, *SHAPERS)
    batch("ip", [line for name in others for line in (quiet(name), f"link set {name} up")])
    for shaper, hook in _undiverted(layout).items():
        batch("tc", hook.divert(shaper))
    lines = [f"address replace {address} dev {GATEWAY}" for address in gateways(layout)]
    if layout.bridge:
        # Hairpin lets two jobs on this node talk; a router port gets the multicast of neighbour discovery.
        lines += [
            f"link set {GATEWAY} master {layout.bridge}",
            f"link set {GATEWAY} type bridge_slave hairpin on mcast_router 2",
        ]
    batch("ip", [*lines, f"link set {GATEWAY} up", f"route replace {LOOPBACK_NET} dev {LOOPBACK} table local"])


def remove() -> None:
    batch("ip", [f"link delete {name}" for name in (GATEWAY, LOOPBACK, *SHAPERS) if has_link(name)])


def _undiverted(layout: Layout) -> dict[str, datapath.Hook]:
    hooks = {
        INBOUND: datapath.clsact(GATEWAY, "egress"),
        OUTBOUND: datapath.of(layout.datapath).outbound(TRUNK, GATEWAY),
    }
    return {shaper: hook for shaper, hook in hooks.items() if not hook.diverts(shaper)}
