"""The bridge that the agent wants: its ports, and a queue for each job."""

from collections.abc import Mapping

from larkpool.agent import flows, links
from larkpool.agent.ports import Port
from larkpool.agent.settings import Settings
from larkpool.agent.shares import STRAY_MAX_RATE, STRAY_MIN_RATE, Share
from larkpool.shared import datapath
from larkpool.shared.bridge import Qos, Wanted

BRIDGE = "larkpool0"
FIXED_PORTS = {
    links.TRUNK: flows.TRUNK_PORT,
    links.LOOPBACK_TRUNK: flows.LOOPBACK_PORT,
    links.INBOUND: 65002,
    links.OUTBOUND: 65003,
}


def wanted(settings: Settings, shares: Mapping[Port, Share], with_queues: bool = True) -> Wanted:
    queues: dict[int, tuple[dict[str, int], dict[str, str]]] = {
        0: ({"min-rate": STRAY_MIN_RATE, "max-rate": STRAY_MAX_RATE}, {})
    }
    for port, share in shares.items() if with_queues else ():
        config = {"min-rate": share.min_rate, "max-rate": share.max_rate, "burst": share.burst * 8}
        queues[port.index] = config, {"larkpool-job": port.job.id} if port.job and port.job.id else {}
    return Wanted(
        datapath.of(settings.layout.datapath).ovs_type,
        {**FIXED_PORTS, **{port.name: port.index for port in shares}},
        {links.TRUNK: Qos(), **dict.fromkeys(links.SHAPERS, Qos(settings.total, queues))},
    )
