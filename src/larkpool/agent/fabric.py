"""Everything between the namespaces and the uplink, as one thing that can be checked and mended."""

import os
from collections.abc import Mapping
from dataclasses import replace
from ipaddress import ip_interface

from larkpool.agent import flows, forwarding, links, namespaces, shaping, switch
from larkpool.agent.addressing import Addressing
from larkpool.agent.ports import Port
from larkpool.agent.settings import Settings
from larkpool.agent.shares import Share
from larkpool.shared import datapath
from larkpool.shared.system import has_link

_USUAL_JOBS = 250
Shares = Mapping[Port, Share]


class Fabric:
    """Lasts as long as one run of ovs-vswitchd and one connection to the database."""

    def __init__(self, settings: Settings, addressing: Addressing) -> None:
        self._settings = settings
        self._addressing = addressing
        self.vswitchd = switch.vswitchd_pid()
        self._switch = switch.Switch()
        self._fingerprint: object = None
        self._flows: list[str] = []

    def close(self) -> None:
        self._switch.close()

    def was_touched(self) -> bool:
        """Whether someone else has added or removed a port, a queue or the gateway since the last `update`."""
        return self._switch.fingerprint() != self._fingerprint or not has_link(links.GATEWAY)

    def drift(self, shares: Shares) -> list[str]:
        """What `repair` would mend. Each check needs the ones before it to have passed."""
        return (
            links.drift(self._settings.layout)
            or self._addressing.drift()
            or self._switch.drift(self._wanted(shares))
            or [f"{shaper} has lost its filters" for shaper in shaping.unclassified()]
            or [f"the kernel lacks the queue of {port.name}" for port in shaping.leafless(shares)]
            or (["the bridge's flows were changed"] if switch.flows_differ(self._table(shares)) else [])
        )

    def repair(self, shares: Shares) -> None:
        """Make whatever is missing, without disturbing what is there. The caller then puts the leaves back."""
        self._switch.drop_vanished()
        links.ensure(self._settings.layout)
        self._addressing.ensure()
        self.guard()
        if unclassified := shaping.unclassified():
            self._switch.sync(replace(self._wanted(shares), queues={}))
            self._switch.settle()
            for shaper in unclassified:
                shaping.classify(shaper, self._settings.layout.node)
        self._flows = []
        self._switch.settle()
        self.update(shares)

    def update(self, shares: Shares) -> None:
        """Follow a change of ports or rates."""
        self._switch.sync(self._wanted(shares))
        self._fingerprint = self._switch.fingerprint()
        if (table := self._table(shares)) != self._flows:
            switch.set_flows(table)
            self._flows = table
            datapath.of(self._settings.layout.datapath).tune(self.vswitchd)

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
        self._switch.remove()
        forwarding.remove()
        links.remove()

    def _wanted(self, shares: Shares) -> switch.Wanted:
        return switch.Wanted(
            datapath.of(self._settings.layout.datapath).ovs_type,
            self._settings.total,
            {port.name: port.index for port in shares},
            {
                port.index: (share, {"larkpool-job": port.job.id} if port.job and port.job.id else {})
                for port, share in shares.items()
            },
        )

    def _table(self, shares: Shares) -> list[str]:
        ports = sorted(shares, key=lambda port: port.index)
        return list(flows.table(ports, namespaces.loopback_ports(self._settings), bool(self._settings.layout.bridge)))
