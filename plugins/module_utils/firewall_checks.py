"""What stands in the host firewall's way: the rules of others, and firewalld in a state that can't be worked with."""

from __future__ import annotations

import re
import shutil
from collections.abc import Iterable, Iterator
from pathlib import Path

from ansible_collections.larkpool.htcondor.plugins.module_utils.firewall_host import Rules, load_table
from ansible_collections.larkpool.htcondor.plugins.module_utils.firewall_openings import VERSIONS, FirewallError, run
from ansible_collections.larkpool.htcondor.plugins.module_utils.firewall_rulesets import Probe, Refusal, ports_to_probe
from ansible_collections.larkpool.htcondor.plugins.module_utils.firewall_table import Service, label

_OWN_END = "make that chain refuse what it doesn't admit (policy drop), and Larkpool will open its ports there"


def firewalld_state() -> tuple[bool, bool]:
    """Whether it runs, and whether it starts at boot."""
    shown = run("systemctl", "show", "--property=ActiveState,UnitFileState", "firewalld.service").split()
    return "ActiveState=active" in shown, "UnitFileState=enabled" in shown


def backend(wanted: str) -> str:
    running, enabled = firewalld_state()
    if running and wanted == "nftables":
        raise FirewallError("host_firewall_backend is nftables, but firewalld runs here: choose firewalld, or stop it")
    if not running and (enabled or wanted == "firewalld"):
        remedy = "disable it" if wanted != "firewalld" else "set host_firewall_backend to nftables"
        raise FirewallError(
            f"firewalld is {'enabled' if enabled else 'asked for'} but not running, and starting it could cut off"
            f" services and jobs: run `systemctl enable --now firewalld` when that suits, or {remedy}"
        )
    return "firewalld" if running else "nftables"


def check_loadable(rules: Rules) -> None:
    """Larkpool's table must pass all that others admit, so it needs a copy of their rules that works."""
    for family, tool in (("ip", "iptables"), ("ip6", "ip6tables")):
        tables = Path(f"/proc/net/{family}_tables_names")
        in_use = tables.exists() and "filter" in tables.read_text() and shutil.which(f"{tool}-legacy")
        if in_use and VERSIONS[family][0] not in rules.left_to_others:
            listed = run(f"{tool}-legacy", "-w", "-S")
            if re.search(r"^-A (?!FORWARD|OUTPUT).*-j ACCEPT", listed, re.M) and "-A INPUT" in listed:
                raise FirewallError(f"what the chain INPUT of {tool}-legacy admits would be cut off: {_OWN_END}")
    try:
        load_table(rules.script, "--check")
    except FirewallError as error:
        if not (copied := re.findall(r"jump (\S+)$", rules.script.rpartition("chain input")[2], re.M)):
            raise
        chains = " or ".join(name.replace(".", " ", 2) for name in copied)
        raise FirewallError(f"what the chain {chains} admits would be cut off: {_OWN_END}. {error}") from None


def _refusals(rules: Rules, service: Service) -> Iterator[tuple[str, int, int, Refusal]]:
    opened = {edit.name for edit in rules.edits if edit.closed}
    for table in rules.tables:
        where = f"{table.family} {table.name}"
        for port in ports_to_probe(table, service["low"], service["high"]):
            for version in VERSIONS[table.family]:
                probe = Probe(table, version, service["protocol"], port)
                for chain in table.chains_on("prerouting") + table.chains_on("input"):
                    for refusal in probe.refusals(chain, opened=f"{where} {chain}" in opened):
                        # firewalld's zones all end in a refusal, before which the planned ports are opened.
                        if refusal.names_port or table.name != "firewalld":
                            yield where, version, port, refusal


def obstacles(rules: Rules, services: Iterable[Service]) -> list[str]:
    """The rules of others that may refuse a planned port. Raises if they refuse one to everybody."""
    doubts, blocks = [], []
    for service in services:
        found = list(_refusals(rules, service))
        shut = {(version, port) for _, version, port, refusal in found if refusal.certain}
        for where, _, port, refusal in found:
            what = f"{label(service)} ({service['purpose']}) by `{refusal.rule:.200}`"
            if refusal.certain and {(4, port), (6, port)} <= shut:
                blocks.append(f"the chain {where} {refusal.chain} refuses {what}")
            else:
                doubts.append(f"the chain {where} {refusal.chain} may refuse {what}, which Larkpool doesn't override")
    if blocks:
        raise FirewallError(f"{'; '.join(dict.fromkeys(blocks))}: change that rule, as Larkpool overrides none")
    return list(dict.fromkeys(doubts))
