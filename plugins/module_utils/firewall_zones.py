"""The host firewall's rules in firewalld: rich rules, known by their priority, which comes after the zone's own.

The running and the permanent configuration are changed apart. A reload would cost others their runtime rules.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from ansible_collections.larkpool.htcondor.plugins.module_utils.firewall_openings import (
    FirewallError,
    Opening,
    ip_version,
    run,
)
from ansible_collections.larkpool.htcondor.plugins.module_utils.host_network import GUEST_BRIDGE

RUNNING, PERMANENT, OFFLINE = ("firewall-cmd",), ("firewall-cmd", "--permanent"), ("firewall-offline-cmd",)
_PRIVATE = re.compile(rf"lo|lark-.*|{GUEST_BRIDGE.pattern}")
_MARK = 'rule priority="9618" '


@dataclass(frozen=True)
class Zone:
    name: str
    settings: dict[str, str]
    rules: list[str]

    @property
    def ours(self) -> list[str]:
        return sorted(rule for rule in self.rules if rule.startswith(_MARK))

    @property
    def interfaces(self) -> list[str]:
        """Those that may lead to the site."""
        return [name for name in self.settings.get("interfaces", "").split() if not _PRIVATE.fullmatch(name)]

    @property
    def is_sealed(self) -> bool:
        """It admits nothing, so it is there to shut something out."""
        admits = any(self.settings.get(key) for key in ("services", "ports", "protocols"))
        admits |= any(rule.endswith("accept") for rule in self.rules if not rule.startswith(_MARK))
        return not admits and self.settings.get("target") not in ("default", "ACCEPT")


@dataclass(frozen=True)
class ZoneEdit:
    command: tuple[str, ...]
    zone: str
    before: list[str]
    after: list[str]

    def commands(self, *, undo: bool = False) -> Iterator[list[str]]:
        old, new = (self.after, self.before) if undo else (self.before, self.after)
        for action, rules, but in (("add", new, old), ("remove", old, new)):
            if options := [f"--{action}-rich-rule={rule}" for rule in rules if rule not in but]:
                yield [*self.command, f"--zone={self.zone}", *options]


def parse(listing: str) -> Iterator[Zone]:
    for name, body in re.findall(r"^(\S+).*\n((?:[ \t].*\n?)+)", listing, re.M):
        settings = {key: value.strip() for key, value in re.findall(r"^  ([\w -]+):(.*)", body, re.M)}
        yield Zone(name, settings, re.findall(r"^\s+(rule .*\S)", body, re.M))


def read(command: Sequence[str]) -> list[Zone]:
    return list(parse(run(*command, "--list-all-zones")))


def in_use(zones: Iterable[Zone], default: str) -> list[str]:
    """The zones in which the site's packets may arrive, and be refused."""
    found = {default}
    for zone in zones:
        if (zone.interfaces or zone.settings.get("sources")) and not zone.is_sealed:
            found.add(zone.name)
    return sorted(found - {zone.name for zone in zones if zone.settings.get("target") == "ACCEPT"})


def obstacles(zones: Iterable[Zone], opened: Sequence[str]) -> list[str]:
    return [
        f"firewalld's zone {zone.name} admits nothing, so no planned port is opened on {', '.join(zone.interfaces)}"
        for zone in zones
        if zone.is_sealed and zone.interfaces and zone.name not in opened
    ]


def _rich_rule(opening: Opening) -> str:
    source = opening.network and f'family="ipv{ip_version(opening.network)}" source address="{opening.network}" '
    return f'{_MARK}{source or ""}port port="{opening.ports()}" protocol="{opening.protocol}" accept'


def edits(
    command: tuple[str, ...], zones: Iterable[Zone], opened: Sequence[str], openings: Iterable[Opening]
) -> list[ZoneEdit]:
    rules = sorted(map(_rich_rule, openings))
    found = (ZoneEdit(command, zone.name, zone.ours, rules if zone.name in opened else []) for zone in zones)
    return [edit for edit in found if edit.before != edit.after]


def check_kernel(zones: Iterable[Zone], opened: Sequence[str], chains: dict[str, list[str]]) -> None:
    """firewalld doesn't notice when its rules are taken from the kernel."""
    for zone in (zone for zone in zones if zone.name in opened):
        loaded = "\n".join(chains.get(f"filter_IN_{zone.name}_post", ()))
        ports = [match for rule in zone.ours for match in re.findall(r'port="(\S+)" protocol="(\w+)"', rule)]
        if not chains.get("filter_INPUT") or any(f"{kind} dport {port} " not in loaded for port, kind in ports):
            raise FirewallError(
                f"firewalld runs, but the kernel has lost rules of its zone {zone.name}, as after `nft flush ruleset`:"
                " run `firewall-cmd --reload`, which also forgets all rules that are not permanent"
            )


def uses_iptables() -> bool:
    settings = Path("/etc/firewalld/firewalld.conf")
    return settings.exists() and bool(re.search(r"^FirewallBackend\s*=\s*iptables", settings.read_text(), re.M))
