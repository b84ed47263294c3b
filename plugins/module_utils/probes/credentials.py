"""What tokens and certificates say of themselves. No key and no signature leaves the host."""

from __future__ import annotations

import calendar
import os
import time
from pathlib import Path
from typing import Any

from ansible_collections.larkpool.htcondor.plugins.module_utils import idtokens, trust_store
from ansible_collections.larkpool.htcondor.plugins.module_utils.probes.survey import Survey

_CLAIMS = ("iss", "sub", "host", "scope", "iat", "nbf", "exp")


def token(survey: Survey) -> dict[str, Any] | None:
    path = idtokens.TOKEN_DIR / idtokens.HOST_TOKEN
    if not path.is_file():
        return None
    claims = idtokens.claims_of(path.read_text(errors="replace"))
    return {name: claims[name] for name in _CLAIMS if name in claims}


def secrets(survey: Survey) -> dict[str, bool]:
    """The files of keys and of the host's token, and whether each is root's alone."""
    paths = (*idtokens.KEY_DIR.glob("[!.]*"), *idtokens.TOKEN_DIR.glob(idtokens.HOST_TOKEN))
    return {str(path): _is_private(path) for path in paths if path.is_file()}


def trust(survey: Survey) -> dict[str, Any]:
    """A manager's record of keys and revocations."""
    found = trust_store.load()
    return {"digest": found.digest(), "public": found.public().dumps()}


def _is_private(path: Path) -> bool:
    status = path.stat()
    return not (status.st_mode & 0o077 or status.st_uid)


def certificates(survey: Survey) -> dict[str, int | None]:
    """When each lapses. None for one that is missing or damaged."""
    found: dict[str, int | None] = {}
    for path in survey.questions["certificates"]:
        worked, said = os.path.exists(path), ""
        if worked:
            worked, said = survey.tool("openssl", "x509", "-noout", "-enddate", "-in", path)
        found[path] = calendar.timegm(time.strptime(said.strip(), "notAfter=%b %d %H:%M:%S %Y GMT")) if worked else None
    return found
