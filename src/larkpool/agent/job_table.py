"""The host's nftables table that tells jobs apart: who may talk to whom, and which source ports each leaves from.

Under isolation every job's address has a zone, and two jobs can talk only within one. An address with none is an
unknown peer. Both ends check, so one node's stale knowledge opens nothing.
"""

from collections.abc import Collection, Iterator, Mapping
from ipaddress import IPv6Address

from ansible_collections.larkpool.htcondor.plugins.module_utils.address_ranges import Address
from ansible_collections.larkpool.htcondor.plugins.module_utils.daemons import OPENFLOW_PORT, REPORT_PORT
from ansible_collections.larkpool.htcondor.plugins.module_utils.job_macs import NODE_BITS, interface_id, mac_of
from ansible_collections.larkpool.htcondor.plugins.module_utils.network_rules import within

from larkpool.agent import port_blocks
from larkpool.agent.links import GATEWAY
from larkpool.agent.settings import Settings
from larkpool.shared import nftables
from larkpool.shared.nftables import FAMILIES, TYPES, version_of
from larkpool.shared.system import NetworkError, run

_NAME = "larkpool_jobs"
_CONTROLLER_PORTS = f"{{ {OPENFLOW_PORT}, {REPORT_PORT} }}"
Changes = Mapping[str, int | None]
"""By address, a zone or a block. None takes it away."""


class JobTable:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._table = f"{'bridge' if settings.layout.bridge else 'inet'} {_NAME}"
        space, layout = settings.policy.job_space, settings.layout
        self._ranges = [*space["ranges"], *layout.subnets, *layout.addresses]
        self._derived = [interface_id(mac_of(0, node)) for node in space["derived"]]
        self._head: list[str] = []
        self.zones: dict[str, int] = {}
        self._blocks: dict[str, int] = {}
        self._listing: str | None = None
        self._generation = 0

    def replace(
        self, isolating: bool, hosts: Collection[str], controllers: Collection[str], zones: Changes, blocks: Changes
    ) -> None:
        """``hosts`` are addresses that are no job's, wherever they lie."""
        self._head = [*self._isolation(hosts)] * isolating + [*self._nat()] + [*self._closed_ports(controllers)]
        self.zones = {address: zone for address, zone in zones.items() if zone is not None}
        self._blocks = {address: block for address, block in blocks.items() if block is not None}
        self.rewrite()

    def change(self, zones: Changes, blocks: Changes) -> None:
        lines: list[str] = []
        for have, changes, elements in ((self.zones, zones, _zone_elements), (self._blocks, blocks, _block_elements)):
            for address, wanted in changes.items():
                if (old := have.get(address)) == wanted:
                    continue
                if old is not None:
                    lines += self._edit("delete", elements(address, have.pop(address)))
                if wanted is not None:
                    lines += self._edit("add", elements(address, have.setdefault(address, wanted)))
        try:
            if lines:
                nftables.apply(lines)
        except NetworkError:
            self.rewrite()

    def is_for_jobs(self, address: Address) -> bool:
        derived = address.version == 6 and int(address) & NODE_BITS in self._derived
        return derived or within(address, self._ranges)

    def drift(self) -> list[str]:
        if (generation := nftables.generation()) != self._generation or self._listing is None:
            if self._listing != self._list():
                return [f"the nftables table {_NAME} was changed"]
            self._generation = generation
        return []

    def rewrite(self) -> None:
        self._listing = None
        lines = [
            line
            for family in ("inet", "bridge")[: 1 + bool(self._settings.layout.bridge)]
            for line in nftables.without(f"{family} {_NAME}")
        ]
        if self._head:
            lines += [f"table {self._table} {{", *self._head, "}"]
        for have, elements in ((self.zones, _zone_elements), (self._blocks, _block_elements)):
            lines += [line for address, value in have.items() for line in self._edit("add", elements(address, value))]
        nftables.apply(lines)
        self._listing = self._list()

    def remove(self) -> None:
        nftables.apply(nftables.without(self._table))

    def _list(self) -> str:
        return run("nft", "--terse", "list", "table", *self._table.split(), accept=(0, 1))

    def _edit(self, verb: str, elements: Mapping[str, str]) -> list[str]:
        return [f"{verb} element {self._table} {name} {{ {element} }}" for name, element in elements.items()]

    def _isolation(self, hosts: Collection[str]) -> Iterator[str]:
        yield from nftables.address_sets("jobs", self._ranges)
        yield from nftables.address_sets("hosts", hosts)
        ids = ", ".join(str(IPv6Address(each)) for each in self._derived)
        yield f"set derived {{ type ipv6_addr; {f'elements = {{ {ids} }};' if ids else ''} }}"
        for version, kind in TYPES.items():
            yield f"map zone{version} {{ type {kind} : mark; }}"
            yield f"set member{version} {{ type mark . {kind}; }}"

        def if_job(side: str, verdict: str) -> Iterator[str]:
            yield from (f"{ip} {side} @hosts{version} accept" for version, ip in FAMILIES.items())
            yield from (f"{ip} {side} @jobs{version} {verdict}" for version, ip in FAMILIES.items())
            yield f"ip6 {side} & {IPv6Address(NODE_BITS)} @derived {verdict}"

        yield "chain between_jobs {"
        for version, ip in FAMILIES.items():
            same_zone = f"meta mark set {ip} saddr map @zone{version} meta mark . {ip} daddr @member{version}"
            yield f"{same_zone} meta mark set 0 accept"
        yield from ("drop", "}", "chain to_job {", *if_job("saddr", "goto between_jobs"), "}")
        yield from ("chain forward {", "type filter hook forward priority filter - 2")
        yield from (f'iifname != "{GATEWAY}" oifname != "{GATEWAY}" accept', *if_job("daddr", "goto to_job"), "}")

    def _nat(self) -> Iterator[str]:
        if not (blocks := port_blocks.of(self._settings)):
            return
        ported = "meta l4proto { tcp, udp }"
        # Else a job would only have to bind a port in another project's block.
        general = f"{ported} masquerade to :{port_blocks.END}-65535"
        yield from nftables.address_sets("site", self._settings.policy.site_networks)
        for first in blocks:
            yield f"chain block{first} {{ {ported} masquerade to :{first}-{first + blocks.step - 1}; }}"
        yield from (f"map block{version} {{ type {kind} : verdict; }}" for version, kind in TYPES.items())
        yield from ("chain postrouting {", "type nat hook postrouting priority srcnat - 2")
        yield from (f'iifname != "{GATEWAY}" accept', f'oifname "{GATEWAY}" accept')
        for version, ip in FAMILIES.items():
            yield f"{ip} daddr != @site{version} {ip} saddr vmap @block{version}"
        yield from (general, "}")

    def _closed_ports(self, controllers: Collection[str]) -> Iterator[str]:
        if controllers:
            yield from nftables.address_sets("controllers", controllers)
            yield from ("chain prerouting {", "type filter hook prerouting priority filter")
            for version, ip in FAMILIES.items():
                yield f'iifname "{GATEWAY}" {ip} daddr @controllers{version} tcp dport {_CONTROLLER_PORTS} drop'
            yield "}"


def _zone_elements(address: str, zone: int) -> dict[str, str]:
    version = version_of(address)
    return {f"zone{version}": f"{address} : {zone}", f"member{version}": f"{zone} . {address}"}


def _block_elements(address: str, first: int) -> dict[str, str]:
    return {f"block{version_of(address)}": f"{address} : goto block{first}"}
