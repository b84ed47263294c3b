"""How projects and their members appear in HTCondor: in job ads, in the schedd's map and at the negotiator."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence

PROJECT_ATTRIBUTE = "LarkpoolProject"
PROJECT_NAME = re.compile(r"[A-Za-z][A-Za-z0-9_]{0,63}")
NO_PROJECT = "no_project"
MAP_NAME = "LarkpoolProjects"
MAP_KNOB = f"CLASSAD_USER_MAPDATA_{MAP_NAME}"

_USER = re.compile(r"(\w[\w.+-]{0,99})(?:@(\w[\w.-]{0,252}))?", re.A)


def identity(user: str, local_domain: str) -> str:
    """``name@domain`` for a user as typed. Names keep their case, as accounts do; domains have none."""
    match = _USER.fullmatch(user.strip())
    if not match:
        raise ValueError(f"{user!r} is not a user's name or name@domain")
    return f"{match[1]}@{(match[2] or local_domain).lower()}"


def write_map(projects_by_user: Mapping[str, Sequence[str]]) -> str:
    return "\n".join(f"* {user} {','.join(projects)}" for user, projects in projects_by_user.items())


def submitters(user: str, local_domain: str, user_map: str) -> list[str]:
    """The names that the negotiator charges an identity under, one for each of its projects.

    This follows the transform in ``topics/projects.py``. A foreign user must not share a local one's account.
    """
    lines = map(str.split, user_map.splitlines())
    projects = next((words[2].split(",") for words in lines if words[:2] == ["*", user]), [NO_PROJECT])
    name, _, domain = user.rpartition("@")
    account = name if domain == local_domain.lower() else f"{name}_at_{domain.replace('.', '_')}"
    return [f"{project}.{account}@{local_domain}" for project in projects]
