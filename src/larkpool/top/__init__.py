"""The parts of ``larkpool top``."""

from collections.abc import Callable, Mapping
from typing import Any

Ask = Callable[[Mapping[str, Any]], dict[str, Any]]
"""From the options of ``sdn_info`` to what it returns."""


class NoAnswerError(Exception):
    """There is nothing to show. Each argument is a line of the cause."""
