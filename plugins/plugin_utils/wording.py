"""Text for people, from data that others chose."""

from __future__ import annotations

from collections.abc import Iterable


def harmless(text: object) -> str:
    """Users choose paths and names. What a terminal would act on, or not show, is spelt out as in Python."""
    return "".join(each if each.isprintable() else ascii(each)[1:-1] for each in str(text))


def listed(names: Iterable[str], most: int = 3) -> str:
    names = list(names)
    return ", ".join(names[:most]) + (f" and {len(names) - most:,} more" if len(names) > most else "")


def duration(seconds: float) -> str:
    """Rounded, so that hosts which are nearly alike get the same words."""
    units = (("day", 86400), ("hour", 3600), ("minute", 60), ("second", 1))
    name, size = next((unit for unit in units if abs(seconds) >= 0.99 * unit[1]), units[-1])
    count = round(abs(seconds) / size)
    return f"{count:,} {name}{'s' * (count != 1)}"
