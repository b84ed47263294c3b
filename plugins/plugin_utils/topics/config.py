"""``pool_config``: the admin's own knobs, checked before any host gets them."""

from __future__ import annotations

from typing import Any

from ansible_collections.larkpool.htcondor.plugins.plugin_utils.knob_check import check_knobs
from ansible_collections.larkpool.htcondor.plugins.plugin_utils.model import Host, Part, Problem, Site

FILE = "90-larkpool-config.conf"


def plan(host: Host, site: Site) -> Part | None:
    if not host["pool_config"]:
        return None
    return site.once(_part, host["pool_config"], host["pool_config_unchecked"], host["pool_version"])


def _part(knobs: dict[str, Any], unchecked: list[str], version: object) -> Part:
    problems = [
        Problem(f"pool_config.{found.knob}".rstrip("."), found.message, found.remedy, warning=found.warning)
        for found in check_knobs(knobs, unchecked, str(version or ""))
    ]
    return Part(knobs=knobs, problems=problems, variable="pool_config")
