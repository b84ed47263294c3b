"""Network rates as people type them. Inside Larkpool a rate is a whole number of bits per second."""

from __future__ import annotations

import re
from decimal import Decimal

MBIT = 10**6
MAX_RATE = 400_000 * MBIT
# Before 3.2, OVS kept a rate in 32 bits of bytes a second, and let larger ones wrap round.
_MAX_RATE_BEFORE_3_2 = (2**32 - 1) * 8

_RATE = re.compile(r"(\d{1,15}(?:\.\d{1,15})?|\.\d{1,15})\s*(?:([kmgt]?)(bits?|bps|b|bytes?)?(/s|/sec)?)", re.I | re.A)
_SCALE = {"": 1, "k": 10**3, "m": MBIT, "g": 10**9, "t": 10**12}


def parse_rate(value: object) -> int:
    """Bits per second from ``10``, ``"10"``, ``"2.5Gbit"``, ``"100 Mbit/s"`` or ``"1G"``. A bare number is Mbit/s."""
    text = str(value).strip()
    match = _RATE.fullmatch(text)
    if not match or (match[4] and not match[3]):
        raise ValueError(f"{value!r} is not a rate: write a number of Mbit/s, or add a unit, as in 100Mbit or 2.5Gbit")
    number, prefix, unit = Decimal(match[1]), match[2].lower(), match[3] or ""
    if unit in ("B", "Bps") or unit.lower().startswith("byte"):
        raise ValueError(f"{value!r} reads as bytes, and rates are in bits: write {number * 8}{prefix.upper()}bit")
    bits = number * (_SCALE[prefix] if prefix or unit else MBIT)
    if bits != int(bits):
        raise ValueError(f"{value!r} is not a whole number of bits per second")
    if bits > MAX_RATE:
        raise ValueError(f"{value!r} is above the limit of 400 Gbit/s (a bare number is in Mbit/s)")
    return int(bits)


def to_mbit(rate: int) -> int | float:
    """A rate in Mbit/s, as a whole number where it is one."""
    return rate // MBIT if rate % MBIT == 0 else rate / MBIT


def wraps(rate: int, version: str) -> bool:
    """Whether this version of Open vSwitch would program another rate."""
    return rate > _MAX_RATE_BEFORE_3_2 and [int(part) for part in version.split(".")[:2]] < [3, 2]
