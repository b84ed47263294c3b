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


def write_map(projects_by_user: Mapping[str, Sequence[str]]) -> str:
    return "\n".join(f"* {user} {','.join(projects)}" for user, projects in projects_by_user.items())


def submitters(user: str, local_domain: str, user_map: str) -> list[str]:
    """The names that the negotiator charges an identity under: in no project, then in each of its projects.

    This follows the transform in ``topics/projects.py``. A foreign user must not share a local one's account.
    """
    projects_by_user = {words[1]: words[2].split(",") for words in map(str.split, user_map.splitlines()) if words}
    name, _, domain = user.rpartition("@")
    is_local = domain == local_domain.lower()
    account = name if is_local else f"{name}_at_{domain.replace('.', '_')}"
    projects = {project.lower() for projects in projects_by_user.values() for project in projects}
    mistakable = not is_local or name.partition(".")[0].lower() in projects
    accounts = [account.replace(".", "_") if mistakable else account]
    accounts += [f"{project}.{account}" for project in projects_by_user.get(user, ())]
    return [f"{account}@{local_domain}" for account in accounts]
