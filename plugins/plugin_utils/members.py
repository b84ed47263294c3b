"""Who is in which project."""

from __future__ import annotations

import contextlib
from collections.abc import Mapping, Sequence
from typing import Any

from ansible_collections.larkpool.htcondor.plugins.module_utils import accounting


def domain_of(uid_domain: str | None, pool_name: str | None) -> str:
    return (uid_domain or pool_name or "").lower()


def by_user(projects: Sequence[Mapping[str, Any]], domain: str) -> dict[str, list[str]]:
    """The projects of each ``name@domain``, the default first. The topic ``projects`` reports unreadable names."""
    found: dict[str, list[str]] = {}
    for project in projects:
        for member in project["members"]:
            with contextlib.suppress(ValueError):
                names = found.setdefault(accounting.identity(member, domain), [])
                if names[-1:] != [project["name"]]:
                    names.append(project["name"])
    return found
