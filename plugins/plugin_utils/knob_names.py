"""The names that HTCondor knows, and the one that a mistyped name stands for.

``knob_catalogue.json`` is written by ``tools/knob_catalogue.py``. Names here are in upper case.
"""

from __future__ import annotations

import functools
import json
import re
from collections.abc import Collection
from pathlib import Path
from typing import Any

from ansible_collections.larkpool.htcondor.plugins.plugin_utils.spelling import Speller

SUBSYSTEMS = frozenset(
    "ANNEXD COLLECTOR CREDD DAGMAN DEFRAG GANGLIAD GRIDMANAGER HAD JOB_ROUTER KBDD MASTER METRICD NEGOTIATOR PROCD "  # noqa: SIM905
    "REPLICATION ROOSTER SCHEDD SHADOW SHARED_PORT STARTD STARTER SUBMIT TOOL TRANSFERER".split()
)
_LEVELS = (
    "READ WRITE ADMINISTRATOR CONFIG DAEMON NEGOTIATOR OWNER CLIENT DEFAULT "  # noqa: SIM905
    "ADVERTISE_MASTER ADVERTISE_SCHEDD ADVERTISE_STARTD".split()
)
# In these families the star is an authorization level, not a name of the admin's choice.
_BY_LEVEL = re.compile(r"(SEC|ALLOW|DENY|SETTABLE_ATTRS)_\*.*")
# Families that the manual defines only in passing.
_MORE_FAMILIES = ("DOCKER_VOLUME_DIR_*", "DOCKER_VOLUME_DIR_*_MOUNT_IF", "SLOT_TYPE_*_*", "<SUBSYS>_ENVIRONMENT")
_HOST_BASED = re.compile(r"HOST(ALLOW|DENY)_\w+")

_EXPRESSIONS = re.compile(
    r"""(SLOT(_TYPE_)?\d+_)?(START|SUSPEND|CONTINUE|PREEMPT|KILL|RANK|IS_OWNER
        |WANT_(SUSPEND|VACATE|HOLD(_REASON|_SUBCODE)?)
        |MAXJOBRETIREMENTTIME|MACHINEMAXVACATETIME|CLAIM_WORKLIFE|SLOT_WEIGHT|CONSUMPTION_(CPUS|MEMORY|DISK|GPUS))
    | (UN)?HIBERNATE | ROOSTER_UNHIBERNATE(_RANK)? | DAEMON_SHUTDOWN(_FAST)? | START_(LOCAL|SCHEDULER|VANILLA)_UNIVERSE
    | (START|EVICT)_BACKFILL | RUNBENCHMARKS | SCHEDD_SLOT_WEIGHT | SINGULARITY_JOB | SYSTEM_ON_VACATE_COOL_DOWN
    | (APPEND|DEFAULT|DEFRAG|(SCHEDD_)?PREEMPTION|NEGOTIATOR_(PRE|POST)_JOB)_RANK | APPEND_(RANK|REQ)_VANILLA
    | (ABSENT|APPEND|COLLECTOR|DEFRAG(_CANCEL)?|GANGLIAD|(SCHEDD_)?PREEMPTION)_REQUIREMENTS
    | (NEGOTIATOR_(JOB|SLOT(_POOLSIZE)?|SUBMITTER)|GROUP_DYNAMIC_MACH|JOB_ROUTER_SOURCE_JOB)_CONSTRAINT
    | ((DEFAULT|DEFRAG)_DRAINING_START|DEFRAG_WHOLE_MACHINE|GROUP_SORT|SEC_TOKEN_REVOCATION|TRANSFER_QUEUE_USER)_EXPR
    | (?!.*_NAMES$)(SYSTEM_PERIODIC_(HOLD|RELEASE|REMOVE|VACATE)(_\w+)?|SUBMIT_REQUIREMENT_\w+)
    | (MODIFY_REQUEST_EXPR|JOB_DEFAULT)_REQUEST\w+ | GROUP_(QUOTA|PRIO_FACTOR)_\w+ | NUM_SLOTS_TYPE_\d+
    | STARTD_CRON_\w+_CONDITION | DOCKER_VOLUME_DIR_\w+_MOUNT_IF""",
    re.X,
)


@functools.cache
def catalogue() -> dict[str, Any]:
    return json.loads(Path(__file__).with_name("knob_catalogue.json").read_bytes())


def value_type(name: str) -> str:
    """``bool``, ``number`` or ``expression``, all of which HTCondor parses as ClassAds; empty for plain text."""
    if re.fullmatch(r"MAX_\w+_LOG", name):  # a size or a time, with its unit
        return ""
    return "expression" if _EXPRESSIONS.fullmatch(name) else catalogue()["knobs"].get(name, "")


def is_known(name: str) -> bool:
    return name in catalogue()["knobs"] or name in _closed_families()


def removed_by(name: str) -> str | None:
    """The first series that is known not to read ``name``."""
    if _HOST_BASED.fullmatch(name):
        return "9.0"
    series = catalogue()["removed"].get(name)
    return series if series and name not in _closed_families() else None


def chosen_parts(name: str) -> list[str]:
    """What the admin chose, for each open family that ``name`` belongs to: ``X`` in ``STARTD_CRON_X_PERIOD``."""
    return [match[1] for pattern in _open_families().values() if (match := pattern.fullmatch(name))]


@functools.cache
def likely_meant(name: str) -> str | None:
    """The knob that an unknown ``name`` is a slip away from."""
    if meant := _speller().near_miss(name):
        return meant
    return None if chosen_parts(name) else Speller(_family_members_like(name)).near_miss(name)


@functools.cache
def _speller() -> Speller:
    return Speller([*catalogue()["knobs"], *sorted(_closed_families())])


def _families() -> list[str]:
    return [*catalogue()["families"], *_MORE_FAMILIES]


@functools.cache
def _closed_families() -> Collection[str]:
    names = set()
    for family in _families():
        if _BY_LEVEL.fullmatch(family):
            names |= {family.replace("*", level) for level in _LEVELS}
        elif "*" not in family:
            names |= {family.replace("<SUBSYS>", subsystem) for subsystem in SUBSYSTEMS}
    return names


@functools.cache
def _open_families() -> dict[str, re.Pattern[str]]:
    families = {family.replace("<SUBSYS>", "*") for family in _families() if not _BY_LEVEL.fullmatch(family)}
    return {family: re.compile(family.replace("*", r"(\w+)")) for family in sorted(families)}


def _family_members_like(name: str) -> list[str]:
    """Each family's member that keeps the middle words of ``name``. A lone fixed word is too little to go by."""
    words = name.split("_")
    members = []
    for family in _open_families():
        parts = family.split("_")
        if family.count("*") == 1 and "*" in parts and 2 < len(parts) <= len(words):
            at = parts.index("*")
            members.append(family.replace("*", "_".join(words[at : len(words) - (len(parts) - at - 1)])))
    return members
