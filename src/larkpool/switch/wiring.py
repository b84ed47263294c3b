"""The switch's devices and bridges.

    site port == lark-wan == WAN port
    site ports == lark-site == lark-up ~ lark-down == lark-wan == WAN port

Queues shape what leaves a port, so sharing inbound traffic takes one port that all of it leaves by. With several
site ports, a veth pair to a plain learning bridge is that port.
"""

import json
from collections.abc import Sequence

from ansible_collections.larkpool.htcondor.plugins.module_utils import host_network, wan_bridge
from ansible_collections.larkpool.htcondor.plugins.module_utils.wan_queues import Queue

from larkpool.shared import datapath
from larkpool.shared.bridge import Qos, Wanted
from larkpool.shared.system import NetworkError, batch, has_link, quiet, run
from larkpool.switch.settings import Settings

UP, DOWN = "lark-up", "lark-down"
_SHAPERS = {"lark-wan-out": wan_bridge.OUTBOUND_SHAPER, "lark-wan-in": wan_bridge.INBOUND_SHAPER}
# OVS's default is one frame, which a fast queue outruns whenever a timer is late.
BURST_SECONDS = 0.005


class Wiring:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self.datapath = datapath.of(settings.datapath)
        self.has_site_bridge = len(settings.site_ports) > 1
        self.ends = [settings.wan_port, DOWN if self.has_site_bridge else settings.site_ports[0]]
        # In userspace one backlogged port would stall the whole switch, so frames wait on a device of their own.
        self.diverted = (
            dict(zip(self.ends, _SHAPERS, strict=True)) if settings.datapath == "userspace" and settings.enabled else {}
        )
        self.shapers = list(self.diverted.values()) or self.ends
        self.own = [*[UP, DOWN] * self.has_site_bridge, *self.diverted.values()]
        self.devices = [settings.wan_port, *settings.site_ports, *self.own]

    def drift(self) -> list[str]:
        up = {link["ifname"] for link in json.loads(run("ip", "-json", "link", "show", "up")) if link}
        faults = [f"device {name} is missing or down" for name in self.devices if name not in up]
        return faults + [f"device {name} is left over" for name in self._left_over()]

    def ensure(self) -> None:
        """A site port that has gone leaves the others working."""
        if not has_link(self._settings.wan_port):
            raise NetworkError(f"the WAN port {self._settings.wan_port} does not exist")
        mtu = host_network.mtu(self._settings.wan_port)
        lines = [
            f"link add {name} mtu {mtu} txqueuelen 1000 type ifb"
            for name in self.diverted.values()
            if not has_link(name)
        ]
        if self.has_site_bridge and not has_link(UP):
            lines.append(f"link add {UP} mtu {mtu} type veth peer name {DOWN} mtu {mtu}")
        present = [name for name in self.devices if name in self.own or has_link(name)]
        batch("ip", [*lines, *(line for name in present for line in (quiet(name), f"link set {name} up"))])

    def remove_left_over(self) -> None:
        batch("ip", [f"link delete {name}" for name in self._left_over()])

    def wan_bridge(self, queues: Sequence[Queue]) -> Wanted:
        """Turned off, it is a plain learning switch."""
        ports = dict(zip(self.ends, (wan_bridge.WAN_PORT, wan_bridge.SITE_PORT), strict=True))
        if not self._settings.enabled:
            return Wanted(self.datapath.ovs_type, ports, {}, "standalone")
        qos = Qos(
            self._settings.rate,
            {queue.number: (_config(queue), {"larkpool-name": queue.name}) for queue in queues},
        )
        return Wanted(
            self.datapath.ovs_type,
            ports | {name: _SHAPERS[name] for name in self.diverted.values()},
            dict.fromkeys(self.diverted, Qos()) | dict.fromkeys(self.shapers, qos),
        )

    def site_bridge(self) -> Wanted:
        ports = {name: number for number, name in enumerate([UP, *self._settings.site_ports], 1)}
        return Wanted(self.datapath.ovs_type, ports, {}, "standalone")

    def _left_over(self) -> list[str]:
        return [name for name in (UP, *_SHAPERS) if name not in self.own and has_link(name)]


def _config(queue: Queue) -> dict[str, int]:
    burst = int(queue.max_rate * BURST_SECONDS)
    return {"min-rate": queue.rate, "max-rate": queue.max_rate, "burst": burst}
