"""The addresses that an inventory gives to jobs, checked on each host and across the site."""

from __future__ import annotations

import ipaddress
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field

from ansible_collections.larkpool.htcondor.plugins.module_utils.address_ranges import AddressRange, parse_range
from ansible_collections.larkpool.htcondor.plugins.plugin_utils.addresses import addresses
from ansible_collections.larkpool.htcondor.plugins.plugin_utils.model import Host, Problem, Site

SUBNETS, ADDRESSES = "job_network_subnets", "job_network_addresses"
NAT_SUBNETS = ("10.255.240.0/21", "fd4c:6172:6b70::/64")
_SMALLEST_SUBNET = 8


@dataclass
class JobAddresses:
    variable: str
    subnets: list[str] = field(default_factory=list)
    ranges: list[AddressRange] = field(default_factory=list)
    dhcp: bool = False
    problems: list[Problem] = field(default_factory=list)

    def refuse(self, message: str, remedy: str) -> None:
        self.problems.append(Problem(self.variable, message, remedy))


def of(host: Host, site: Site) -> JobAddresses:
    return site.once(_parse, host["job_network_mode"], host[SUBNETS], host[ADDRESSES])


def _parse(mode: str, subnets: Sequence[str] | None, ranges: Sequence[str] | None) -> JobAddresses:
    bridged = mode == "bridged"
    found = JobAddresses(ADDRESSES if bridged else SUBNETS)
    if subnets if bridged else ranges:
        unused = SUBNETS if bridged else ADDRESSES
        remedy = f"Use {found.variable}, or change job_network_mode."
        found.problems.append(Problem(unused, f"has no meaning in mode {mode}", remedy))
    texts = [text.strip() for text in (ranges if bridged else subnets) or (NAT_SUBNETS if mode == "nat" else ())]
    if not texts:
        example = "dhcp, or a range such as 10.0.1.64-10.0.1.191" if bridged else "a subnet that is routed to it"
        found.refuse(f"is required in mode {mode}", f"Give each execute point {example}.")
    for text in texts:
        if bridged and text.lower() == "dhcp":
            found.dhcp = True
            continue
        try:
            found.ranges.append(_usable(parse_range(text)))
            if not bridged:
                found.subnets.append(_subnet(text))
        except ValueError as error:
            example = "10.0.1.64-10.0.1.191" if bridged else "10.8.1.0/24"
            found.refuse(f"{text!r} won't do: {error}", f"Write it like {example}.")
    versions = [each.version for each in found.ranges] + [4] * found.dhcp
    if len(set(versions)) < len(versions):
        found.refuse("has two entries of one IP version", "Give at most one for IPv4 and one for IPv6.")
    return found


def _usable(found: AddressRange) -> AddressRange:
    for end in (found.first, found.last):
        if end.is_loopback or end.is_link_local or end.is_multicast or end.is_unspecified or end.is_reserved:
            raise ValueError(f"{end} can't be a job's address")
    return found


def _subnet(text: str) -> str:
    subnet = ipaddress.ip_network(text)
    if subnet.num_addresses < _SMALLEST_SUBNET:
        raise ValueError(f"a subnet needs at least {_SMALLEST_SUBNET} addresses")
    return str(subnet)


def conflicts(shaped: Iterable[Host], site: Site) -> Iterator[Problem]:
    """Addresses that two hosts claim. Subnets behind NAT are unseen, so they can only hide others."""
    claims: list[tuple[AddressRange, str, str]] = []
    hidden: dict[AddressRange, list[str]] = {}
    for host in shaped:
        found = of(host, site)
        for each in found.ranges:
            if host["job_network_mode"] == "nat":
                hidden.setdefault(each, []).append(host.name)
            else:
                claims.append((each, host.name, found.variable))
    own = [(ipaddress.ip_address(text), host.name) for host in site.hosts.values() for text in addresses(host)]
    claims += [(AddressRange(address, address), name, "") for address, name in own]
    claims += [(each, names[0], "nat") for each, names in hidden.items()]

    # One sweep in address order, with the furthest-reaching claim of each kind so far.
    reach: dict[tuple[int, str], tuple[AddressRange, str, str]] = {}
    for claim in sorted(claims, key=lambda claim: (claim[0].version, claim[0].first)):
        each, _, kind = claim
        for other in reach.values():
            if other[0].holds(each.first) and (kind != other[2] or kind not in ("", "nat")):
                (ours, name, variable), (theirs, owner, their_kind) = (claim, other) if kind else (other, claim)
                what = f"the jobs' addresses on {owner} ({theirs})" if their_kind else f"{owner} ({theirs.first})"
                hosts = tuple(hidden[ours]) if variable == "nat" else (name,)
                variable = SUBNETS if variable == "nat" else variable
                yield Problem(variable, f"{ours} overlaps {what}", "Give each host addresses of its own.", hosts)
                break
        last = reach.get((each.version, kind))
        if not last or int(each.last) > int(last[0].last):
            reach[each.version, kind] = claim
