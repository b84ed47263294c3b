"""Sizes and lengths of time as people type them."""

from __future__ import annotations

import math
import re
from decimal import Decimal

KIB, MIB = 2**10, 2**20

_NUMBER = r"(\d{1,15}(?:\.\d{1,15})?|\.\d{1,15})"
_SIZE = re.compile(rf"{_NUMBER}\s*(?:([kmgtp])(?:i?b|i)?)?", re.I | re.A)
_SECONDS = {"w": 604800, "d": 86400, "h": 3600, "m": 60, "s": 1}
_SPAN = re.compile(rf"{_NUMBER}\s*(w(?:eeks?)?|d(?:ays?)?|h(?:(?:ou)?rs?)?|m(?:in(?:ute)?s?)?|s(?:ec(?:ond)?s?)?)\s*")
_CLOCK = re.compile(r"(?:(\d{1,6})[-+])?(\d{1,6}):([0-5]\d):([0-5]\d)", re.A)


def parse_size(value: object, bare_unit: int | None = None) -> int:
    """Bytes from ``4GB``, ``4 GiB`` or ``1.5t``. Units are powers of 1024, as in HTCondor.

    A bare number counts in ``bare_unit``, and is an error without one.
    """
    match = _SIZE.fullmatch(str(value).strip())
    if not match:
        raise ValueError(f"{value!r} is not a size")
    unit = 1024 ** ("kmgtp".index(match[2].lower()) + 1) if match[2] else bare_unit
    if unit is None:
        raise ValueError(f"{value!r} has no unit")
    return math.ceil(Decimal(match[1]) * unit)


def format_size(size: int) -> str:
    """A size in the largest unit that holds it exactly."""
    for power, unit in ((5, "PB"), (4, "TB"), (3, "GB"), (2, "MB"), (1, "KB")):
        if size and size % 1024**power == 0:
            return f"{size // 1024**power} {unit}"
    return f"{size} bytes"


def parse_duration(value: object) -> int:
    """Seconds from ``48h``, ``2 days``, ``1h30m``, ``48:00:00`` or ``2-00:00:00``."""
    text = str(value).strip().lower()
    if re.fullmatch(_NUMBER, text):
        # Seconds to HTCondor, minutes to Slurm, hours to most people; and YAML turns a bare 48:00 into 2880.
        raise ValueError(f"{value!r} has no unit (YAML also reads a time with colons as a number, unless it is quoted)")
    clock = _CLOCK.fullmatch(text)
    if clock:
        return sum(int(clock[group] or 0) * _SECONDS[unit] for group, unit in enumerate("dhms", 1))
    if not text or len(text) > 100 or _SPAN.sub("", text):
        raise ValueError(f"{value!r} is not a length of time")
    return math.ceil(sum(Decimal(number) * _SECONDS[unit[0]] for number, unit in _SPAN.findall(text)))


def format_duration(seconds: int) -> str:
    hours, minutes = divmod(seconds // 60, 60)
    return " ".join(f"{n}{unit}" for n, unit in ((hours, "h"), (minutes, "m"), (seconds % 60, "s")) if n) or "0s"
