"""HTCondor's versions as an admin names them: 25, 25.0, 25.x or 25.0.3."""

from __future__ import annotations

import re
from collections.abc import Iterable

_WANTED = re.compile(r"v?(\d{2})(?:\.(x|\d{1,3}(?:\.\d{1,3})?))?", re.A)
_PACKAGED = re.compile(r"(?:\d+:)?(\d+)\.(\d+)\.(\d+)", re.A)


def parse_version(value: object) -> str:
    match = _WANTED.fullmatch(str(value).strip().lower())
    if not match:
        raise ValueError(f"{value!r} is not a version of HTCondor")
    if isinstance(value, float) and match[2] in ("1", "2"):
        raise ValueError(f"without quotes, {value} and {value}0 are the same number")
    return match[0].lstrip("v")


def channel(wanted: str) -> str:
    """The repository that has it. A major version alone stands for its long-term support series."""
    major, minor, *_ = (*wanted.split("."), "0")
    return f"{major}.{'0' if minor == '0' else 'x'}"


def series(packaged: str) -> str:
    """The major and minor version of a package."""
    match = _PACKAGED.match(packaged)
    return f"{match[1]}.{match[2]}" if match else ""


def satisfies(packaged: str, wanted: str) -> bool:
    match = _PACKAGED.match(packaged)
    if not match or not wanted:
        return not wanted
    return all(want == has or (want == "x" and has != "0") for want, has in zip(wanted.split("."), match.groups()))


def newest(packaged: Iterable[str], wanted: str) -> str | None:
    fitting = [version for version in packaged if satisfies(version, wanted)]
    return max(fitting, key=lambda version: [int(number) for number in re.findall(r"\d+", version)], default=None)
