"""HTCondor's files: Larkpool's own, and what others say of the same knobs."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from ansible_collections.larkpool.htcondor.plugins.module_utils.condor_files import (
    CONFIG_DIR,
    GATE_FILE,
    HEADER,
    HELD_FILE,
    REVOKED_FILE,
    SITE_FILES,
    is_installed,
    is_site_file,
    read_knobs,
)
from ansible_collections.larkpool.htcondor.plugins.module_utils.probes.survey import Survey, digest

_STATEMENT = re.compile(
    r"^[ \t]*(?:([\w.]+)[ \t]*(?:=((?:.*\\\n)*.*)|@=(\w+)\n((?s:.*?))^[ \t]*@\3\b)|(if|endif)\b)", re.M | re.I
)
_SETTINGS = ("CONDOR_VERSION", "FULL_HOSTNAME", "CCB_ADDRESS", "UPDATE_INTERVAL")


def assignments(text: str) -> Iterator[tuple[str, str]]:
    """Each knob that a file sets outside any condition, in upper case, with its value as written."""
    depth = 0
    for name, line, _, block, keyword in _STATEMENT.findall(text.replace("\r\n", "\n")):
        depth += {"if": 1, "endif": -1}.get(keyword.lower(), 0)
        if name and not depth:
            yield name.upper(), " ".join((line or block).replace("\\\n", "").split())


def extends(knob: str, value: str) -> bool:
    """Whether a value builds on the knob's earlier one."""
    return bool(re.search(rf"\$\((\w+\.)?{re.escape(knob.rpartition('.')[2])}[:)]", value, re.I))


def settings(survey: Survey) -> dict[str, str] | None:
    """None without HTCondor. Later probes need the knobs that this one reads."""
    if not is_installed():
        return None
    survey.knobs = read_knobs()
    return {name: survey.knobs.get(name, "") for name in _SETTINGS}


def files(survey: Survey) -> dict[str, str]:
    return {path.name: digest(_read(path)) for path in CONFIG_DIR.glob(SITE_FILES) if path.is_file()}


def rivals(survey: Survey) -> list[dict[str, Any]]:
    """Where the files of others replace a planned knob, or set it for one daemon, in the order of reading."""
    knobs, planned = survey.knobs, set(survey.questions["knobs"])
    skipped = re.compile(knobs.get("LOCAL_CONFIG_DIR_EXCLUDE_REGEXP") or r"\.")
    listed = [path for path in sorted(CONFIG_DIR.iterdir()) if not skipped.match(path.name)]
    found = []
    for path in (*listed, *map(Path, knobs.words("LOCAL_CONFIG_FILE"))):
        if is_site_file(path.name) or path.name in (GATE_FILE, HELD_FILE, REVOKED_FILE) or not path.is_file():
            continue
        text = _read(path)
        place = {"file": str(path), "deliberate": text.startswith(HEADER), "last": path.parent != CONFIG_DIR}
        written = list(assignments(text))
        values = {knob: digest(value) for knob, value in written if not extends(knob, value)}
        # What a template or a condition sets, only HTCondor can tell.
        hidden = {knob for knob in planned if knobs.sources.get(knob) == os.path.basename(path)} - dict(written).keys()
        for knob, value in {**values, **dict.fromkeys(sorted(hidden))}.items():
            if knob in planned or knob.rpartition(".")[2] in planned:
                found.append({**place, "knob": knob, "written": bool(value), "value": value or digest(knobs[knob])})
    return found


def _read(path: Path) -> str:
    return path.read_bytes().decode(errors="replace")
