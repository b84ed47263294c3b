"""Reads a pair of options, ``pool_default_X`` and ``pool_max_X``."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from ansible_collections.larkpool.htcondor.plugins.plugin_utils.model import Host, Problem

# HTCondor reads some of these values into 32 bits.
LARGEST = 2**31 - 1


def default_and_maximum(
    host: Host, name: str, read: Callable[[Any], int], remedy: str, problems: list[Problem]
) -> tuple[int | None, int | None]:
    """Each is None when it is unset or wrong. ``read`` raises ValueError for a wrong value."""

    def value(option: str) -> int | None:
        try:
            return None if host[option] is None else read(host[option])
        except ValueError as error:
            problems.append(Problem(option, str(error), remedy))
            return None

    default, maximum = value(f"pool_default_{name}"), value(f"pool_max_{name}")
    if default is not None and maximum is not None and default > maximum:
        problems.append(Problem(f"pool_default_{name}", f"is above pool_max_{name}", "Lower it, or raise the maximum."))
    return default, maximum


def in_range(number: int, typed: Any, least: int, most: int = LARGEST) -> int:
    if not least <= number <= most:
        raise ValueError(f"{typed!r} is too {'small' if number < least else 'large'}")
    return number
