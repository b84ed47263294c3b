"""Lets traffic through the firewalls of others, for the node agent and for the host firewall.

A packet must pass every table, so an accept in Larkpool's own settles nothing. Where another chain ends by refusing
everything, as Docker's does, tagged rules go just before that end: whatever the chain's owner wrote still comes first.
"""

from __future__ import annotations

import ipaddress
import json
import re
import shutil
import subprocess
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

JOBS_TAG, HOST_TAG = "larkpool-jobs", "larkpool-host"
HOOKS = ("input", "forward")
VERSIONS = {"ip": (4,), "ip6": (6,), "inet": (4, 6)}
Chain = dict[str, Any]


class FirewallError(Exception):
    """The host's rules can't be read, or made to pass what they must."""


@dataclass(frozen=True)
class Opening:
    """Traffic to accept. ``source`` and ``target`` are interfaces, and ``network`` holds the sender."""

    hook: str
    source: str | None = None
    target: str | None = None
    protocol: str | None = None
    port: int | None = None
    last_port: int | None = None
    network: str | None = None

    def applies(self, hook: str, family: str) -> bool:
        return hook == self.hook and (not self.network or ip_version(self.network) in VERSIONS[family])

    def ports(self, dash: str = "-") -> str:
        return f"{self.port}" if self.last_port in (None, self.port) else f"{self.port}{dash}{self.last_port}"

    def for_iptables(self, tag: str) -> str:
        """As ``iptables -S`` prints it."""
        parts = [
            self.network and not self.network.endswith("/0") and f"-s {self.network}",
            self.source and f"-i {self.source}",
            self.target and f"-o {self.target}",
            self.protocol and f"-p {self.protocol}",
            self.port and f"-m {self.protocol} --dport {self.ports(':')}",
        ]
        return " ".join([*(str(part) for part in parts if part), f"-m comment --comment {tag} -j ACCEPT"])

    def for_nft(self) -> str:
        parts = [
            self.network and f"{'ip' if ip_version(self.network) == 4 else 'ip6'} saddr {self.network}",
            self.source and f'iifname "{self.source}"',
            self.target and f'oifname "{self.target}"',
            self.protocol and f"meta l4proto {self.protocol}",
            f"th dport {self.ports()}" if self.port else None,
        ]
        return " ".join(filter(None, parts))


@dataclass(frozen=True)
class Edit:
    """What one chain of others has of a tag's rules, and what it should have."""

    family: str
    table: str
    chain: str
    closed: bool
    """Whether it ends by refusing everything."""
    before: list[str]
    after: list[str]
    in_place: bool
    tool: str
    script: list[str]

    @property
    def name(self) -> str:
        return f"{self.family} {self.table} {self.chain}"


def ip_version(network: str) -> int:
    return ipaddress.ip_network(network).version


def run(*command: str, stdin: str | None = None, check: bool = True) -> str:
    try:
        done = subprocess.run(command, input=stdin, capture_output=True, text=True, errors="replace", timeout=60)
    except FileNotFoundError as error:
        raise FirewallError(f"the command {command[0]} is not installed") from error
    except subprocess.TimeoutExpired as error:
        raise FirewallError(f"{' '.join(command)} gave no answer in a minute") from error
    if done.returncode and check:
        raise FirewallError(f"{' '.join(command)} failed: {(done.stderr or done.stdout).strip()}")
    return done.stdout


def _list(kind: str, *what: str) -> list[dict[str, Any]]:
    return [item[kind] for item in json.loads(run("nft", "-j", "-t", "list", *what))["nftables"] if kind in item]


def base_chains(hooks: Sequence[str] = HOOKS) -> list[Chain]:
    """The chains that may refuse packets."""
    return [
        chain
        for chain in _list("chain", "chains")
        if chain.get("hook") in hooks and chain["type"] == "filter" and chain["family"] in VERSIONS
    ]


def _in_place(tags: Sequence[str | None], tag: str, end: int) -> bool:
    """Whether the tag's rules lie between the owner's and the end. The order among Larkpool's tags is free."""
    start = max((n for n in range(end) if tags[n] is None), default=-1)
    return all(start < n < end for n, its in enumerate(tags) if its == tag)


def _tag_in(text: str, pattern: str) -> str | None:
    return next((tag for tag in (JOBS_TAG, HOST_TAG) if re.search(pattern.format(tag), text)), None)


def iptables_edits(tag: str, openings: Sequence[Opening], hooks: Sequence[str] = HOOKS) -> Iterator[Edit]:
    for tool, family in (("iptables", "ip"), ("ip6tables", "ip6")):
        for hook in hooks if shutil.which(tool) else ():
            chain = hook.upper()
            policy, *rules = (line for line in run(tool, "-w", "-S", chain).splitlines() if line.startswith("-"))
            rules = [rule.removeprefix(f"-A {chain} ") for rule in rules]
            tags = [_tag_in(rule, "--comment {} ") for rule in rules]
            ours = [rule for rule, its in zip(rules, tags) if its == tag]
            refusal = r'(-m comment --comment ("[^"]*"|\S+) )?-j (DROP|REJECT)( |$)'
            end = next((n for n, rule in enumerate(rules) if re.match(refusal, rule)), len(rules))
            closed = end < len(rules) or policy.endswith("DROP")
            wanted = [opening.for_iptables(tag) for opening in openings if closed and opening.applies(hook, family)]
            first = end - tags[:end].count(tag) + 1
            script = [f"-D {chain} {rule}" for rule in ours]
            script += [f"-I {chain} {n} {rule}" for n, rule in enumerate(wanted, first)]
            in_place = ours == wanted and _in_place(tags, tag, end)
            yield Edit(family, "filter", chain, closed, ours, wanted, in_place, tool, script)


def _refuses_all(rule: dict[str, Any]) -> bool:
    statements = {name for expression in rule["expr"] for name in expression} - {"counter", "log"}
    return statements in ({"drop"}, {"reject"})


def nftables_edits(tag: str, openings: Sequence[Opening], chains: Iterable[Chain]) -> Iterator[Edit]:
    for chain in chains:
        family, table, name = place = chain["family"], chain["table"], chain["name"]
        if table == "firewalld" or table.startswith("larkpool"):
            continue
        if family != "inet" and name == chain["hook"].upper() and shutil.which("iptables"):
            continue  # It is iptables', which can't read rules that nft wrote.
        where, rules = " ".join(place), _list("rule", "chain", *place)
        tags = [_tag_in(rule.get("comment", ""), "^{}") for rule in rules]
        ours = [rule for rule, its in zip(rules, tags) if its == tag]
        end = next((n for n, rule in enumerate(rules) if _refuses_all(rule)), len(rules))
        closed = end < len(rules) or chain["policy"] == "drop"
        matches = [opening.for_nft() for opening in openings if closed and opening.applies(chain["hook"], family)]
        wanted = {f"{tag}: {match}".replace('"', ""): match for match in matches}
        add = f"insert rule {where} position {rules[end]['handle']}" if end < len(rules) else f"add rule {where}"
        script = [f"delete rule {where} handle {rule['handle']}" for rule in ours]
        script += [f'{add} {match} accept comment "{comment}"' for comment, match in wanted.items()]
        found = [rule["comment"] for rule in ours]
        in_place = found == list(wanted) and _in_place(tags, tag, end)
        yield Edit(family, table, name, closed, found, list(wanted), in_place, "nft", script)


def carry_out(edits: Iterable[Edit], *, force: bool = False) -> None:
    """One transaction for each tool. With ``force``, rules that look right are written anew too."""
    scripts: dict[str, list[str]] = {}
    for edit in edits:
        if edit.script and (force or not edit.in_place):
            scripts.setdefault(edit.tool, []).extend(edit.script)
    for tool, script in scripts.items():
        if tool == "nft":
            run("nft", "-f", "-", stdin="\n".join(script))
        else:
            run(f"{tool}-restore", "-w", "--noflush", stdin="\n".join(["*filter", *script, "COMMIT", ""]))
