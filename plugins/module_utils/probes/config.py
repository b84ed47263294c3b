"""HTCondor's files: Larkpool's own, and what others say of the same knobs."""

from __future__ import annotations

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from ansible_collections.larkpool.htcondor.plugins.module_utils.condor_files import (
    CONFIG_DIR,
    GATE_FILE,
    HEADER,
    HELD_FILE,
    ROOT_CONFIG,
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


def assignments(text: str, conditional: bool = False) -> Iterator[tuple[str, str]]:
    """Each knob that a file sets, in upper case, with its value as written. By default, outside any condition."""
    depth = 0
    for name, line, _, block, keyword in _STATEMENT.findall(text.replace("\r\n", "\n")):
        depth += {"if": 1, "endif": -1}.get(keyword.lower(), 0)
        if name and (conditional or not depth):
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


def allowance(knob: str) -> str:
    """The ALLOW_ knob that a DENY_ knob beats. Nothing for any other."""
    bare = knob.rpartition(".")[2]
    return bare.replace("DENY_", "ALLOW_", 1) if bare.startswith("DENY_") else ""


def rivals(survey: Survey) -> list[dict[str, Any]]:
    """Where the files of others replace a planned knob, set it for one daemon, or deny what it allows."""
    knobs, planned = survey.knobs, set(survey.questions["knobs"])
    found: dict[tuple[Path, str], dict[str, Any]] = {}

    def is_planned(knob: str) -> bool:
        return knob in planned or knob.rpartition(".")[2] in planned

    def denies(knob: str) -> bool:
        return not is_planned(knob) and allowance(knob) in planned and bool(knobs.get(knob))

    def note(path: Path, text: str, knob: str, value: str, written: bool = True) -> None:
        place = {"file": str(path), "deliberate": text.startswith(HEADER), "last": path.parent != CONFIG_DIR}
        found[path, knob] = {**place, "knob": knob, "written": written, "value": digest(value)}

    # HTCondor names only the last file to set a knob, and that may be one of Larkpool's which adds to a rival's value.
    skipped = re.compile(knobs.get("LOCAL_CONFIG_DIR_EXCLUDE_REGEXP") or r"\.")
    listed = [path for path in sorted(CONFIG_DIR.iterdir()) if not skipped.match(path.name)]
    for path in (*listed, *map(Path, knobs.words("LOCAL_CONFIG_FILE"))):
        if _is_foreign(path.name) and path.is_file():
            for knob, value in assignments(text := _read(path)):
                if (denies(knob) and value) or (is_planned(knob) and not extends(knob, value)):
                    note(path, text, knob, value)
    # What comes of an include, a template, a condition or another directory, only HTCondor can tell.
    for knob, source in sorted(knobs.sources.items()):
        if not (_is_foreign(source) and (is_planned(knob) or denies(knob))):
            continue
        at = re.search(r"^ # at: ([^,\n]+)", survey.tool("condor_config_val", "-verbose", knob)[1], re.M)
        path = Path(at[1] if at else source)
        if path == ROOT_CONFIG and knob in planned:  # It is read before Larkpool's files.
            continue
        text = _read(path) if at and path.is_file() else ""
        values = [value for name, value in assignments(text, conditional=True) if name == knob]
        certain = len(values) == 1 or values == [value for name, value in assignments(text) if name == knob]
        replacing = [value for value in values if denies(knob) or not extends(knob, value)]
        if replacing or not values:
            note(path, text, knob, replacing[-1] if replacing and certain else knobs[knob], bool(replacing))
    return list(found.values())


def _is_foreign(name: str) -> bool:
    """HTCondor puts a source that is no file in angle brackets."""
    return bool(name) and not (name.startswith("<") or is_site_file(name) or name in (GATE_FILE, HELD_FILE))


def _read(path: Path) -> str:
    return path.read_bytes().decode(errors="replace")
