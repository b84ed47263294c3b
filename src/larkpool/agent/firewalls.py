"""Lets jobs' traffic through the firewalls of others.

A packet must pass every table, so an accept in Larkpool's own settles nothing. Where another chain ends by refusing
everything, as Docker's does, tagged rules go just before that end: whatever the chain's owner wrote still comes first.
"""

from __future__ import annotations

import json
import re
import shutil
import subprocess
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from larkpool.agent.sysctls import Record

TAG = "larkpool-jobs"
HOOKS = ("input", "forward")
Chain = dict[str, Any]


class ForwardingError(Exception):
    """The host can't be made to carry jobs' traffic."""


@dataclass(frozen=True)
class Opening:
    """Traffic to accept."""

    hook: str
    source: str | None = None
    target: str | None = None
    protocol: str | None = None
    port: int | None = None

    def for_iptables(self) -> str:
        """As ``iptables -S`` prints it."""
        parts = [
            self.source and f"-i {self.source}",
            self.target and f"-o {self.target}",
            self.protocol and f"-p {self.protocol}",
            f"-m {self.protocol} --dport {self.port}" if self.port else None,
        ]
        return " ".join([*filter(None, parts), f"-m comment --comment {TAG} -j ACCEPT"])

    def for_nft(self) -> str:
        parts = [
            self.source and f'iifname "{self.source}"',
            self.target and f'oifname "{self.target}"',
            self.protocol and f"meta l4proto {self.protocol}",
            f"th dport {self.port}" if self.port else None,
        ]
        return " ".join(filter(None, parts))


def run(*command: str, stdin: str | None = None) -> str:
    try:
        done = subprocess.run(command, input=stdin, capture_output=True, text=True, timeout=60)
    except FileNotFoundError as error:
        raise ForwardingError(f"the command {command[0]} is not installed") from error
    except subprocess.TimeoutExpired as error:
        raise ForwardingError(f"{' '.join(command)} gave no answer in a minute") from error
    if done.returncode:
        raise ForwardingError(f"{' '.join(command)} failed: {(done.stderr or done.stdout).strip()}")
    return done.stdout


def _list(kind: str, *what: str) -> list[dict[str, Any]]:
    return [item[kind] for item in json.loads(run("nft", "-j", "-t", "list", *what))["nftables"] if kind in item]


def base_chains() -> list[Chain]:
    """The chains that may refuse jobs' packets."""
    return [
        chain
        for chain in _list("chain", "chains")
        if chain.get("hook") in HOOKS and chain["type"] == "filter" and chain["family"] in ("ip", "ip6", "inet")
    ]


def open_iptables(openings: Sequence[Opening]) -> None:
    for tool in filter(shutil.which, ("iptables", "ip6tables")):
        script = []
        for hook in HOOKS:
            chain = hook.upper()
            policy, *rules = (line for line in run(tool, "-w", "-S", chain).splitlines() if line.startswith("-"))
            rules = [rule.removeprefix(f"-A {chain} ") for rule in rules]
            ours = [rule for rule in rules if f"--comment {TAG} " in rule]
            others = [rule for rule in rules if rule not in ours]
            end = next((n for n, rule in enumerate(others) if re.match("-j (DROP|REJECT)( |$)", rule)), len(others))
            closed = end < len(others) or policy.endswith("DROP")
            wanted = [opening.for_iptables() for opening in openings if closed and opening.hook == hook]
            if rules != others[:end] + wanted + others[end:]:
                script += [f"-D {chain} {rule}" for rule in ours]
                script += [f"-I {chain} {end + n} {rule}" for n, rule in enumerate(wanted, 1)]
        if script:
            run(f"{tool}-restore", "-w", "--noflush", stdin="\n".join(["*filter", *script, "COMMIT", ""]))


def _refuses_all(rule: dict[str, Any]) -> bool:
    statements = {name for expression in rule["expr"] for name in expression} - {"counter", "log"}
    return statements in ({"drop"}, {"reject"})


def open_nftables(chains: Sequence[Chain], openings: Sequence[Opening]) -> None:
    script = []
    for chain in chains:
        if chain["table"] == "firewalld" or chain["table"].startswith("larkpool"):
            continue
        if chain["family"] != "inet" and chain["name"] == chain["hook"].upper() and shutil.which("iptables"):
            continue  # It is iptables', which can't read rules that nft wrote.
        place = chain["family"], chain["table"], chain["name"]
        where, rules = " ".join(place), _list("rule", "chain", *place)
        ours = [rule for rule in rules if rule.get("comment", "").startswith(TAG)]
        end = next(filter(_refuses_all, rules), None)
        closed = end or chain["policy"] == "drop"
        matches = [opening.for_nft() for opening in openings if closed and opening.hook == chain["hook"]]
        wanted = {f"{TAG}: {match}".replace('"', ""): match for match in matches}
        if [rule["comment"] for rule in ours] != list(wanted):
            add = f"insert rule {where} position {end['handle']}" if end else f"add rule {where}"
            script += [f"delete rule {where} handle {rule['handle']}" for rule in ours]
            script += [f'{add} {match} accept comment "{comment}"' for comment, match in wanted.items()]
    if script:
        run("nft", "-f", "-", stdin="\n".join(script))


def bind_firewalld(zones: Mapping[str, str | None], *, running: bool) -> None:
    """Put interfaces that have no zone into one (None is the default zone), and take out those put in earlier.

    Both the running and the permanent configuration change, so no reload is needed, which would cost others their
    runtime rules.
    """
    bound = Record("/var/lib/larkpool/firewalld.json")
    both = [["firewall-cmd", "--permanent"], ["firewall-cmd"]]
    for interface in bound.keys() - zones.keys():
        if shutil.which("firewall-cmd"):
            for command in both if running else [["firewall-offline-cmd"]]:
                zone = f"--zone={bound[interface]}"
                if interface in run(*command, zone, "--list-interfaces").split():
                    run(*command, zone, f"--remove-interface={interface}")
        bound.forget(interface)
    if not running or not zones:
        return
    rules = run("nft", "-t", "list", "table", "inet", "firewalld")  # A hundredth of the cost of asking firewalld.
    for interface, wanted in zones.items():
        if f'"{interface}"' not in rules:
            bound.note(interface, wanted or run("firewall-cmd", "--get-default-zone").strip())
            for command in both:
                run(*command, f"--zone={bound[interface]}", f"--change-interface={interface}")


def check_firewalld_bridges(bridge: str) -> None:
    """With br_netfilter, firewalld takes a frame that crosses the bridge for one forwarded within the zone."""
    zone = run("firewall-cmd", f"--get-zone-of-interface={bridge}").strip()
    settings = run("firewall-cmd", f"--info-zone={zone}")
    if "forward: yes" not in settings and "target: ACCEPT" not in settings:
        raise ForwardingError(
            f"br_netfilter hands the frames on {bridge} to firewalld, whose zone {zone} drops them:"
            f" run firewall-cmd --zone={zone} --add-forward, and again with --permanent"
        )
