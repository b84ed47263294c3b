"""Brings the kernel's rules in line with the host firewall's settings, and undoes a change that nobody confirms.

The module installs this file, and those that it imports, as a program that systemd runs at boot, after
nftables.service, and when a trial's time is up. A trial is kept only in /run, so a reboot undoes it too.
"""

from __future__ import annotations

import fcntl
import json
import os
import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from ansible_collections.larkpool.htcondor.plugins.module_utils import firewall_listeners, firewall_rulesets
from ansible_collections.larkpool.htcondor.plugins.module_utils import firewall_table as own
from ansible_collections.larkpool.htcondor.plugins.module_utils.firewall_openings import (
    HOST_TAG,
    VERSIONS,
    FirewallError,
    Opening,
    base_chains,
    carry_out,
    iptables_edits,
    nftables_edits,
    run,
)
from ansible_collections.larkpool.htcondor.plugins.module_utils.firewall_table import TABLE, Settings

SETTINGS = Path("/etc/larkpool/host-firewall.json")
RUN_DIR = Path("/run/larkpool-firewall")
TRIAL = RUN_DIR / "trial.json"
CONFIRMED = RUN_DIR / "confirmed.json"
LOADED = RUN_DIR / "loaded.json"
_DROP_TABLE = f"table inet {TABLE}\ndelete table inet {TABLE}\n"


def read(path: Path) -> Any:
    try:
        return json.loads(path.read_text())
    except (FileNotFoundError, ValueError):
        return None


@contextmanager
def locked() -> Iterator[None]:
    RUN_DIR.mkdir(mode=0o700, exist_ok=True)
    with (RUN_DIR / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield


def _listing(family: str, table: str) -> str:
    return run("nft", "--stateless", "list", "table", family, table)


def own_listing() -> str:
    return _listing("inet", TABLE) if f"table inet {TABLE}\n" in run("nft", "list", "tables") else ""


def load_table(script: str, *options: str) -> None:
    run("nft", *options, "-f", "-", stdin=_DROP_TABLE + script)


class Rules:
    """What the kernel has, and what these settings ask of it. With none, all of the host firewall's rules go."""

    def __init__(self, settings: Settings | None) -> None:
        chains = [each for each in base_chains(("input", "prerouting")) if not each["table"].startswith("larkpool")]
        self._places = list(dict.fromkeys((chain["family"], chain["table"]) for chain in chains))
        listings = [_listing(*place) for place in self._places]
        self.tables = [firewall_rulesets.parse(listing) for listing in listings]
        self.others = [table for table in self.tables if table.name != "firewalld"]
        wanted = [*own.openings(settings["services"]), Opening("input", protocol="ipv6-icmp")] if settings else []
        self.edits = [
            *iptables_edits(HOST_TAG, wanted, ["input"]),
            *nftables_edits(HOST_TAG, wanted, (chain for chain in chains if chain["hook"] == "input")),
        ]
        self.left_to_others = {version for edit in self.edits if edit.closed for version in VERSIONS[edit.family]}
        self.script = own.script(settings, self.left_to_others, self.others) if settings else ""
        self.listing, self._tagged = own_listing(), self._tagged_in(listings)
        loaded = read(LOADED) or {}
        # nft prints a table in its own way, so what it printed after loading stands for the script.
        self.found = loaded["script"] if loaded.get("listing") == self.listing else self.listing
        self.edited = loaded.get("tagged", self._tagged) != self._tagged and any(edit.after for edit in self.edits)

    @staticmethod
    def _tagged_in(listings: list[str]) -> list[str]:
        return sorted(line.strip() for listing in listings for line in listing.splitlines() if HOST_TAG in line)

    def differences(self) -> Iterator[tuple[str, str, str]]:
        """Where, what is there, and what should be."""
        if self.found != self.script:
            yield f"table inet {TABLE}", self.found, self.script
        misplaced = [edit for edit in self.edits if not edit.in_place]
        for edit in misplaced:
            note = ["(out of place)"] if edit.before == edit.after else []
            yield f"chain {edit.name}", lines(edit.before + note), lines(edit.after)
        if self.edited and not misplaced:
            yield "Larkpool's rules in the chains of others", lines(self._tagged), lines(read(LOADED)["tagged"])

    def apply(self) -> None:
        carry_out(self.edits, force=self.edited)
        if self.found != self.script:
            load_table(self.script)
        tagged = self._tagged_in([_listing(*place) for place in self._places])
        LOADED.write_text(json.dumps({"script": self.script, "listing": own_listing(), "tagged": tagged}))


def lines(items: list[str]) -> str:
    return "".join(f"{item}\n" for item in items)


def refresh() -> None:
    trial = read(TRIAL)
    if settings := trial["settings"] if trial else read(SETTINGS):
        # The admin may have moved sshd since the last run.
        settings["ssh_ports"] = sorted({*settings["ssh_ports"], *firewall_listeners.configured_ssh_ports()})
        Rules(settings).apply()
    elif SETTINGS.exists():
        raise FirewallError(f"{SETTINGS} is damaged, so no rules were loaded: run larkpool.htcondor.site")


def undo() -> None:
    """Put the table back as it was found, even if that was not as the earlier settings have it."""
    if trial := read(TRIAL):
        load_table(trial["listing"])
        TRIAL.unlink()
        carry_out(Rules(read(SETTINGS)).edits)
        for command in trial["firewalld"] if shutil.which("firewall-cmd") else ():
            run(*command, check=False)


def main() -> None:
    os.environ["PATH"] = f"{os.environ.get('PATH', os.defpath)}:/usr/sbin:/sbin"
    try:
        with locked():
            {"refresh": refresh, "undo": undo}[sys.argv[1]]()
    except FirewallError as error:
        sys.exit(str(error))
