"""How projects and their members appear in HTCondor: in job ads, in the schedd's map and at the negotiator."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence

PROJECT_ATTRIBUTE = "LarkpoolProject"
MAP_NAME = "LarkpoolProjects"
MAP_KNOB = f"CLASSAD_USER_MAPDATA_{MAP_NAME}"

_USER = re.compile(r"(\w[\w.+-]{0,99})(?:@(\w[\w.-]{0,252}))?", re.A)


def identity(user: str, local_domain: str) -> str:
    """``name@domain`` for a user as typed. Names keep their case, as accounts do; domains have none."""
    match = _USER.fullmatch(user.strip())
    if not match:
        raise ValueError(f"{user!r} is not a user's name or name@domain")
    return f"{match[1]}@{(match[2] or local_domain).lower()}"


def account_name(user: str, local_domain: str) -> str:
    """The name that an identity is charged under in a project. A foreign user must not share a local one's."""
    name, _, domain = user.rpartition("@")
    return name if domain == local_domain.lower() else f"{name}_at_{domain.replace('.', '_')}"


def write_map(projects_by_user: Mapping[str, Sequence[str]]) -> str:
    return "\n".join(f"* {user} {','.join(projects)}" for user, projects in projects_by_user.items())


def projects_of(user: str, user_map: str) -> list[str]:
    """The projects of an identity, from the text of `write_map`."""
    for words in map(str.split, user_map.splitlines()):
        if words[:2] == ["*", user]:
            return words[2].split(",")
    return []
