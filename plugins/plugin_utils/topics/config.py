"""``pool_config``: the admin's own knobs, checked before any host gets them."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import Any

from ansible_collections.larkpool.htcondor.plugins.plugin_utils.knob_check import check_knobs
from ansible_collections.larkpool.htcondor.plugins.plugin_utils.model import Host, Part, Problem, Site

FILE = "90-larkpool-config.conf"

_BYPASSES = (
    (
        re.compile(r"(\w+\.)*SLOT_TYPE_\d+_START|(\w+\.)+START"),
        "takes the place of START, with Larkpool's guards and its drain",
        "Set START itself.",
    ),
    (
        re.compile(r"USE (ROLE|SECURITY)\b.*"),
        "would replace the pool's trust domain, manager and access rules",
        "Remove it: the inventory's groups give each host its role and security.",
    ),
    (
        re.compile(r"(STARTD\.)?NUM_SLOTS"),
        "has no effect beside Larkpool's partitionable slot",
        "Set NUM_SLOTS_TYPE_1 and SLOT_TYPE_1.",
    ),
)


def plan(host: Host, site: Site) -> Part | None:
    if not host["pool_config"]:
        return None
    return site.once(_part, host["pool_config"], host["pool_config_unchecked"], host["pool_version"])


def _part(knobs: dict[str, Any], unchecked: list[str], version: object) -> Part:
    problems = [
        Problem(f"pool_config.{found.knob}".rstrip("."), found.message, found.remedy, warning=found.warning)
        for found in check_knobs(knobs, unchecked, str(version or ""))
    ]
    problems += _bypasses(knobs, {name.upper() for name in unchecked or ()})
    return Part(knobs=knobs, problems=problems, variable="pool_config")


def _bypasses(knobs: dict[str, Any], unchecked: set[str]) -> Iterator[Problem]:
    """Valid HTCondor that would silently defeat, or be defeated by, what the other topics write."""
    for knob in map(str, knobs):
        name = " ".join(knob.upper().split())
        for pattern, message, remedy in _BYPASSES:
            if name not in unchecked and pattern.fullmatch(name):
                yield Problem(f"pool_config.{knob}", message, remedy)
