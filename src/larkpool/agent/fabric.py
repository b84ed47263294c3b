"""Everything between the namespaces and the uplink, as one thing that can be checked and mended."""

import os
from collections.abc import Mapping
from ipaddress import ip_interface

from ansible_collections.larkpool.htcondor.plugins.module_utils.daemons import AGENT
from ansible_collections.larkpool.htcondor.plugins.module_utils.ovsdb import Ovsdb

from larkpool.agent import flows, forwarding, links, namespaces, shaping, switch
from larkpool.agent.addressing import Addressing
from larkpool.agent.ports import Port
from larkpool.agent.settings import Settings
from larkpool.agent.shares import Share
from larkpool.shared import datapath
from larkpool.shared.bridge import Bridge, vswitchd_pid
from larkpool.shared.system import has_link

_USUAL_JOBS = 250
Shares = Mapping[Port, Share]


class Fabric:
    """Lasts as long as one run of ovs-vswitchd and one connection to the database."""

    def __init__(self, settings: Settings, addressing: Addressing) -> None:
        self._settings = settings
        self._addressing = addressing
        self.vswitchd = vswitchd_pid()
        self._database = Ovsdb(timeout=20)
        self._bridge = Bridge(self._database, switch.BRIDGE, AGENT.name)
        self._fingerprint: object = None
        self._flows: list[str] = []

    def close(self) -> None:
        self._database.close()

    def was_touched(self) -> bool:
        """Whether someone else has added or removed a port, a queue or the gateway since the last `update`."""
        return self._bridge.fingerprint(links.SHAPERS) != self._fingerprint or not has_link(links.GATEWAY)

    def drift(self, shares: Shares) -> list[str]:
        """What `repair` would mend. Each check needs the ones before it to have passed."""
        return (
            links.drift(self._settings.layout)
            or self._addressing.drift()
            or self._bridge.drift(switch.wanted(self._settings, shares))
            or [f"{shaper} has lost its filters" for shaper in shaping.unclassified()]
            or [f"the kernel lacks the queue of {port.name}" for port in shaping.leafless(shares)]
            or (["the bridge's flows were changed"] if self._flows_differ(shares) else [])
        )

    def repair(self, shares: Shares) -> None:
        """Make whatever is missing, without disturbing what is there. The caller then puts the leaves back."""
        self._bridge.drop_vanished(switch.FIXED_PORTS)
        links.ensure(self._settings.layout)
        self._addressing.ensure()
        self.guard()
        if unclassified := shaping.unclassified():
            self._bridge.sync(switch.wanted(self._settings, shares, with_queues=False))
            self._database.apply()
            for shaper in unclassified:
                shaping.classify(shaper, self._settings.layout.node)
        self._flows = []
        self._database.apply()
        self.update(shares)

    def update(self, shares: Shares) -> None:
        """Follow a change of ports or rates."""
        self._bridge.sync(switch.wanted(self._settings, shares))
        self._fingerprint = self._bridge.fingerprint(links.SHAPERS)
        if (table := self._table(shares)) != self._flows:
            self._bridge.ofctl("replace-flows", "-", lines=table)  # OVS is sent only the difference.
            self._flows = table
            datapath.of(self._settings.layout.datapath).tune(self.vswitchd, ["lark"])

    def guard(self) -> None:
        layout = self._settings.layout
        subnets = [ip_interface(gateway).network for gateway in links.gateways(layout)]
        forwarding.ensure(
            layout.mode,
            subnets,
            bridge=layout.bridge,
            max_jobs=max(os.cpu_count() or 0, _USUAL_JOBS),
            ports=[self._settings.condor_port, namespaces.DNS_PORT],
        )

    def remove(self) -> None:
        self._bridge.remove()
        forwarding.remove()
        links.remove()

    def _flows_differ(self, shares: Shares) -> bool:
        return bool(self._bridge.ofctl("diff-flows", "/dev/stdin", lines=self._table(shares), accept=(0, 2)))

    def _table(self, shares: Shares) -> list[str]:
        ports = sorted(shares, key=lambda port: port.index)
        return list(flows.table(ports, namespaces.loopback_ports(self._settings), bool(self._settings.layout.bridge)))
