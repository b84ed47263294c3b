"""Keeps jobs off outside machines once flocking or guests are turned off, as a schedd's claims there outlive that."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path

from ansible_collections.larkpool.htcondor.plugins.module_utils.condor_files import CONFIG_DIR

KNOB = "START_VANILLA_UNIVERSE"
FLOCKING_FILE = "21-larkpool-flocking.conf"
GUESTS_FILE = "22-larkpool-guests.conf"

SENT_BY_GUEST = 'regexp("@_guest$", SLOT.AuthenticatedIdentity) =?= true'
# The collector writes the identity. What a worker tells the schedd directly has none, and shows the name only.
NO_GUEST = f'!({SENT_BY_GUEST}) && regexp("[.]guest[.]invalid$", SLOT.Machine) =!= true'
OWN_DOMAIN = 'SLOT.UidDomain == "$(UID_DOMAIN)"'

_CLOSED = {
    "zz-larkpool-no-flocking.conf": (FLOCKING_FILE, f"{OWN_DOMAIN} || {SENT_BY_GUEST}"),
    "zz-larkpool-no-guests.conf": (GUESTS_FILE, NO_GUEST),
}
CLOSING_FILES = tuple(_CLOSED)


def closing_files(planned: Mapping[str, str], directory: Path = CONFIG_DIR) -> dict[str, str]:
    """For each way out that this host has had, and that the ``planned`` files lack."""
    files = {}
    for name, (opening, clause) in _CLOSED.items():
        was_open = (directory / opening).exists() and KNOB.encode() in (directory / opening).read_bytes()
        if KNOB not in planned.get(opening, "") and (was_open or (directory / name).exists()):
            files[name] = f"{KNOB} = ($({KNOB}:true)) && ({clause})\n"
    return files
