"""From an inventory's variables to the hosts that the lab makes."""

import difflib
import ipaddress
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from larkpool.lab.cache import IMAGES
from larkpool.lab.system import LabError

NETWORK = ipaddress.IPv4Network("10.77.0.0/24")
NETWORK6 = ipaddress.IPv6Network("fd77::/64")
GATEWAY = str(NETWORK[1])
GATEWAY6 = str(NETWORK6[1])
# The rest of the wire is left to jobs' addresses and to tests.
HOST_NUMBERS = range(10, 100)
WIRE_MTU = 9000
NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9_.-]{0,62}")
BOOLEANS = {"true": True, "yes": True, "on": True, "1": True, "false": False, "no": False, "off": False, "0": False}
DEFAULTS: dict[str, Any] = {
    "lab_image": "trixie",
    "lab_mtu": 1500,
    "lab_nics": 1,
    "lab_memory": 2048,
    "lab_packages": [],
    "lab_shared_home": False,
    "lab_iperf": False,
    "lab_behind": "",
    "lab_grid": "none",
}
GRID_CLIENTS = ("globus-gass-copy-progs", "xrootd-client", "xrootd-plugins")
GRID_SERVERS = ("globus-gridftp-server-progs", "xrootd-server", "xrootd-server-plugins")
GRID_PACKAGES = {"none": (), "client": GRID_CLIENTS + GRID_SERVERS, "server": GRID_CLIENTS + GRID_SERVERS}
"""Clients and servers share one repository, which is then fetched once."""


@dataclass(frozen=True)
class HostSpec:
    name: str
    number: int
    aliases: list[str]
    foreign_address: str | None
    image: str
    mtu: int
    nics: int
    memory: int
    packages: list[str]
    shared_home: bool
    iperf: bool
    behind: str
    """The host whose last link is this one's only way to the wire."""
    grid: str = "none"
    """Whether it has the credentials of a transfer server, or those and the programs of its clients."""
    dns: bool = True
    """Whether names resolve there."""
    zone: str = ""
    """The zone that its link goes to in place of the wire, and its addresses there, with their prefixes."""
    zone_addresses: list[str] = field(default_factory=list)
    second_zone: str = ""
    second_address: str = ""

    @property
    def own_addresses(self) -> list[str]:
        if self.zone:
            return [address.partition("/")[0] for address in self.zone_addresses]
        return [*filter(None, (self.foreign_address, self.address, self.address6))]

    @property
    def address(self) -> str:
        return str(NETWORK[self.number])

    @property
    def address6(self) -> str:
        return f"fd77::{self.number}"

    @property
    def guest(self) -> bool:
        return IMAGES[self.image].guest

    def mac(self, nic: int) -> str:
        return f"02:77:00:00:{nic:02x}:{self.number:02x}"

    def port(self, nic: int = 0) -> str:
        """The wire's end of one of this host's links."""
        return f"h{self.number}n{nic}"


def _address(variables: Mapping[str, Any]) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    try:
        return ipaddress.ip_address(str(variables.get("ansible_host")))
    except ValueError:
        return None


def _numbers(hostvars: Mapping[str, Mapping[str, Any]]) -> dict[str, int]:
    """Each host's place on the wire: the one that its ansible_host names, or the next that is free."""
    if len(hostvars) > len(HOST_NUMBERS):
        raise LabError(f"the inventory has {len(hostvars)} hosts, and a lab holds {len(HOST_NUMBERS)}")
    chosen: dict[str, int] = {}
    owners: dict[str, str] = {}
    for name, variables in hostvars.items():
        address = _address(variables)
        contact = str(address or variables.get("ansible_host", name)).lower()
        if owners.setdefault(contact, name) != name:
            raise LabError(f"{owners[contact]} and {name} both have ansible_host {contact}")
        if contact == "localhost" or (address and address.is_loopback):
            raise LabError(f"{name}: {contact} is every host's own loopback; give it another name or ansible_host")
        if address and address in NETWORK:
            number = address.packed[-1]
            if number not in HOST_NUMBERS:
                first, last = NETWORK[HOST_NUMBERS[0]], NETWORK[HOST_NUMBERS[-1]]
                raise LabError(f"{name}: ansible_host is {address}; on the lab's wire, hosts take {first} to {last}")
            chosen[name] = number
    free = (number for number in HOST_NUMBERS if number not in chosen.values())
    return {name: chosen.get(name) or next(free) for name in sorted(hostvars)}


def _host(name: str, number: int, variables: Mapping[str, Any]) -> HostSpec:
    for key in variables:
        if key.startswith("lab_") and key not in DEFAULTS:
            (nearest,) = difflib.get_close_matches(key, DEFAULTS, n=1, cutoff=0)
            raise LabError(f"{name}: unknown variable {key}; did you mean {nearest}?")
    values = DEFAULTS | {"lab_iperf": name == "wan"} | dict(variables)

    def integer(key: str, low: int, high: int) -> int:
        if not (re.fullmatch(r"[0-9]{1,9}", str(values[key])) and low <= int(values[key]) <= high):
            raise LabError(f"{name}: {key} is {values[key]!r}; give a whole number from {low} to {high}")
        return int(values[key])

    def boolean(key: str) -> bool:
        if str(values[key]).lower() not in BOOLEANS:
            raise LabError(f"{name}: {key} is {values[key]!r}; give true or false")
        return BOOLEANS[str(values[key]).lower()]

    image = str(values["lab_image"]).lower()
    if image not in IMAGES:
        raise LabError(f"{name}: lab_image is {values['lab_image']!r}; choose from {', '.join(IMAGES)}")
    if IMAGES[image].guest and boolean("lab_shared_home"):
        raise LabError(f"{name}: lab_shared_home works in containers, not in a guest")
    packages = values["lab_packages"]
    packages = map(str, packages) if isinstance(packages, list) else str(packages).replace(",", " ").split()
    grid = str(values["lab_grid"]).lower()
    if grid not in GRID_PACKAGES:
        raise LabError(f"{name}: lab_grid is {values['lab_grid']!r}; choose from {', '.join(GRID_PACKAGES)}")
    address = _address(variables)
    aliases = {name.partition(".")[0]} | (set() if address else {str(variables.get("ansible_host", name))})
    for alias in (name, *aliases):
        if not NAME.fullmatch(alias):
            raise LabError(f"{name}: the lab needs a plain host name or address, not {alias!r}")
    return HostSpec(
        name=name,
        number=number,
        aliases=sorted(aliases - {name}),
        foreign_address=str(address) if address and address not in NETWORK else None,
        image=image,
        mtu=integer("lab_mtu", 1280, WIRE_MTU),
        nics=integer("lab_nics", 1, 8),
        memory=integer("lab_memory", 512, 65536),
        packages=sorted({*packages, *IMAGES[image].offers, *GRID_PACKAGES[grid]}),
        shared_home=boolean("lab_shared_home"),
        iperf=boolean("lab_iperf"),
        behind=str(values["lab_behind"] or ""),
        grid=grid,
        dns=BOOLEANS.get(str(variables.get("pool_dns")).lower(), True),
    )


def host_specs(hostvars: Mapping[str, Mapping[str, Any]]) -> list[HostSpec]:
    if not hostvars:
        raise LabError("the inventory has no hosts")
    servers = {name: "server" for name, variables in hostvars.items() if "transfer_server_exports" in variables}
    grid = {"wan": "client", **servers} if servers else {}
    specs = {
        name: _host(name, number, {"lab_grid": grid.get(name, "none"), **hostvars[name]})
        for name, number in _numbers(hostvars).items()
    }
    for spec in specs.values():
        switch = specs.get(spec.behind)
        if spec.behind and (not switch or switch.behind or switch.nics < 3):
            raise LabError(f"{spec.name}: lab_behind is {spec.behind!r}; name a host on the wire with lab_nics: 3")
    return list(specs.values())
