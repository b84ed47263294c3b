"""Lets jobs' traffic through the firewalls of others: their own chains, and firewalld."""

from __future__ import annotations

import shutil
from collections.abc import Mapping, Sequence

from ansible_collections.larkpool.htcondor.plugins.module_utils.firewall_openings import (
    JOBS_TAG,
    Chain,
    FirewallError,
    Opening,
    base_chains,
    carry_out,
    iptables_edits,
    nftables_edits,
    run,
)

from larkpool.agent.sysctls import Record

__all__ = ["Chain", "ForwardingError", "Opening", "base_chains", "run"]

ForwardingError = FirewallError


def open_iptables(openings: Sequence[Opening]) -> None:
    carry_out(iptables_edits(JOBS_TAG, openings))


def open_nftables(chains: Sequence[Chain], openings: Sequence[Opening]) -> None:
    carry_out(nftables_edits(JOBS_TAG, openings, chains))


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
