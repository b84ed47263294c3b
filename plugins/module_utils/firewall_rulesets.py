"""Reads the tables of others as ``nft --stateless list`` prints them: what they admit, and what they would refuse."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass, field

from ansible_collections.larkpool.htcondor.plugins.module_utils.firewall_openings import HOST_TAG, JOBS_TAG

_QUOTED = r'"[^"]*"'
# Statements that decide nothing. A quoted text comes first, so that no word inside one is taken for a statement.
_ASIDES = re.compile(
    rf"({_QUOTED})|/\*.*?\*/|(?<!\S)(?:comment {_QUOTED}|ct helper set {_QUOTED}"
    rf"|counter(?: name {_QUOTED}| packets \d+ bytes \d+)?"
    rf"|log(?: prefix {_QUOTED}| (?:level|group|snaplen|queue-threshold) \w+| flags (?:tcp |ip )?[\w,]+)*)(?!\S)"
)
_REFERENCE = re.compile(rf'{_QUOTED}|(?<!\S)(jump |goto |@(?!(?:ll|nh|th|ih),))"?([\w./-]+)"?')
_VALUE = r"(!= )?(\{[^{}]*\}|\S+)"
_VERDICT = re.compile(r"(?:^| )(accept|drop|return|reject(?: with .*)?|xt target \"?REJECT\"?|(?:jump|goto) \S+)$")
# What holds for most packets from the network, so a refusal that asks no more concerns every port.
_USUAL = re.compile(rf"(?:meta )?(?:iifname|iif|pkttype) {_VALUE}|limit rate \S+(?: burst \d+ packets)?")


@dataclass
class Table:
    family: str
    name: str
    chains: dict[str, list[str]] = field(default_factory=dict)
    """Their rules, less those of Larkpool's and all that decides nothing."""
    hooks: dict[str, tuple[str, str]] = field(default_factory=dict)
    """The hook and policy of each base chain that filters."""
    sets: dict[str, tuple[str, list[str]]] = field(default_factory=dict)
    """``set`` or ``map``, and the lines that define it."""

    def chains_on(self, hook: str) -> list[str]:
        return [name for name, (its, _) in self.hooks.items() if its == hook]


def _statements(body: str) -> Iterator[str]:
    """Lines, but those between braces stay together."""
    lines, depth = [], 0
    for line in body.splitlines():
        bare = re.sub(_QUOTED, "", line)
        lines.append(line.strip())
        depth += bare.count("{") - bare.count("}")
        if not depth:
            yield "\n".join(lines)
            lines = []


def parse(listing: str) -> Table:
    (family, name), *_ = re.findall(r"^table (\S+) (\S+) \{", listing, re.M)
    table = Table(family, name)
    for kind, name, body in re.findall(r'^\t(chain|set|map) "?([^\s"]+)"? \{.*?\n(.*?)^\t\}', listing, re.M | re.S):
        if kind != "chain":
            table.sets[name] = kind, [line for line in _statements(body) if line]
            continue
        rules = table.chains[name] = []
        for line in _statements(body):
            if base := re.match(r"type (\w+) hook (\w+) .*policy (\w+);", line):
                if base[1] == "filter":
                    table.hooks[name] = base[2], base[3]
            elif not re.search(f"{HOST_TAG}|{JOBS_TAG}", line):
                rule = re.sub(" +", " ", _ASIDES.sub(lambda found: found[1] or "", line)).strip()
                rules += [rule] if rule else []
    return table


def _references(text: str) -> list[tuple[bool, str]]:
    """Whether each is to a set, and its name."""
    return [(found[1] == "@", found[2]) for found in _REFERENCE.finditer(text) if found[1]]


class Mirror:
    """Copies of the rules by which a table admits packets, under names that can stand in another table."""

    def __init__(self, table: Table) -> None:
        self._table = table
        self._admits: dict[tuple[bool, str], bool] = {}
        self.blocks: dict[str, list[str]] = {}
        """The lines of each chain and set, by its heading."""

    def copy(self, chain: str) -> str | None:
        """The name of the chain's copy, unless it has no rule that accepts."""
        return self._copy(False, chain) if self._leads_in(False, chain) else None

    def _lines(self, is_set: bool, name: str) -> list[str]:
        return self._table.sets[name][1] if is_set else self._table.chains[name]

    def _leads_in(self, is_set: bool, name: str) -> bool:
        if (is_set, name) not in self._admits:
            self._admits[is_set, name] = any(map(self._accepts, self._lines(is_set, name)))
        return self._admits[is_set, name]

    def _accepts(self, line: str) -> bool:
        directly = re.search(r"(?<!\S)accept(?![^\s,])", re.sub(_QUOTED, "", line))
        return bool(directly) or any(self._leads_in(*reference) for reference in _references(line))

    def _copy(self, is_set: bool, name: str) -> str:
        renamed = f"{self._table.family}.{self._table.name}.{name}"
        heading = f"{self._table.sets[name][0] if is_set else 'chain'} {renamed}"
        if heading not in self.blocks:
            kept = [
                line for line in self._lines(is_set, name) if is_set or self._accepts(line) or line.endswith("return")
            ]
            self.blocks[heading] = [_REFERENCE.sub(self._rename, line) for line in kept]
        return renamed

    def _rename(self, found: re.Match[str]) -> str:
        return found[1] + self._copy(found[1] == "@", found[2]) if found[1] else found[0]


@dataclass(frozen=True)
class Refusal:
    chain: str
    rule: str
    certain: bool
    """Else it depends on the sender, the interface or something that is not understood."""
    names_port: bool = False


class Probe:
    """Follows the first packet of a connection from an unknown sender through a table."""

    def __init__(self, table: Table, version: int, protocol: str, port: int) -> None:
        self._table, self._port = table, port
        self._protocol, self._version = protocol, version
        self._doubt = False
        self._found: list[Refusal] = []

    def refusals(self, chain: str, *, opened: bool) -> list[Refusal]:
        """In a chain that is ``opened``, Larkpool's accept stands before the rule or policy that refuses all."""
        self._doubt, self._found = False, []
        if not self._walk(chain, sure=True, opened=opened) and not opened and self._table.hooks[chain][1] == "drop":
            self._found.append(Refusal(chain, "policy drop", not self._doubt))
        return self._found

    def _walk(self, chain: str, *, sure: bool, opened: bool = False, usual: bool = True) -> bool:
        """Whether the packet's fate is settled for all that get here."""
        for rule in self._table.chains[chain]:
            for condition, verdict in self._branches(rule):
                rest, names_port = self._unknown_part(condition)
                if rest is None:
                    continue
                action, _, target = verdict.partition(" ")
                common = usual and not _USUAL.sub("", rest).strip()
                if action in ("jump", "goto"):
                    settled = self._walk(target.strip('"'), sure=sure and not rest, usual=common)
                    if not rest and (settled or action == "goto"):
                        return settled
                    continue
                if action in ("accept", "return"):
                    self._doubt |= bool(rest) or not sure
                elif opened and not condition:
                    return True
                elif common or names_port:
                    self._found.append(Refusal(chain, rule, sure and not rest and not self._doubt, names_port))
                if not rest:
                    return action != "return"
        return False

    def _branches(self, rule: str) -> Iterator[tuple[str, str]]:
        """Conditions with their verdicts. A verdict map has several."""
        rule = " ".join(re.sub(r"@([\w./-]+)", self._elements, rule).split())
        if mapped := re.fullmatch(r"(.*) vmap \{ (.*) \}", rule):
            for entry in mapped[2].split(", "):
                key, _, verdict = entry.rpartition(" : ")
                if _VERDICT.fullmatch(verdict):
                    yield f"{mapped[1]} {key}", verdict
        elif found := _VERDICT.search(rule):
            yield rule[: found.start()], found[1]

    def _elements(self, found: re.Match[str]) -> str:
        if found[1] not in self._table.sets:
            return found[0]
        lines = self._table.sets[found[1]][1]
        return next((line.partition("= ")[2] for line in lines if line.startswith("elements")), "{ }")

    def _unknown_part(self, condition: str) -> tuple[str | None, bool]:
        """What is left when all that is known to hold is taken out, or None if some part is known not to."""
        protocol = re.escape(self._protocol)
        other_header = "|".join({"tcp", "udp", "icmp", "icmpv6", "sctp"} - {self._protocol})
        other_version = "ip6" if self._version == 4 else "ip"
        if re.search(rf"(?:^| )(?:(?:{other_header}) (?:[sd]port|type|flags)|{other_version} \w+) ", condition):
            return None, False
        names_port = False
        if " . " in condition:
            return condition, names_port
        for subject, value in (
            (f"(?:{protocol}|th) dport", str(self._port)),
            ("meta l4proto|ip protocol|ip6 nexthdr", self._protocol),
            ("meta nfproto", f"ipv{self._version}"),
            ("ct state", "new"),
            ('iif(?:name)?(?= (?:!= )?"lo")', "another"),
        ):
            if found := re.search(rf"(?:^| )(?:{subject}) (?![&!] ){_VALUE}", condition):
                if _among(value, found[2]) == bool(found[1]):
                    return None, False
                names_port |= value.isdigit()
                condition = condition.replace(found[0], "", 1)
        return condition.strip(), names_port


def _among(value: str, listed: str) -> bool:
    for item in re.findall(r"[\w-]+", listed):
        low, _, high = item.partition("-")
        if item == value or (f"{low}{value}".isdigit() and high.isdigit() and int(low) <= int(value) <= int(high)):
            return True
    return False


def ports_to_probe(table: Table, low: int, high: int) -> list[int]:
    """The first port of a range, and each one in it at which the table may decide otherwise."""
    lines = [line for rules in table.chains.values() for line in rules if "dport" in line]
    lines += [line for _, its in table.sets.values() if "type inet_service" in its for line in its]
    named = {int(number) + step for line in lines for number in re.findall(r"\b\d{1,5}\b", line) for step in (0, 1)}
    return [low, *sorted(port for port in named if low < port <= high)]
