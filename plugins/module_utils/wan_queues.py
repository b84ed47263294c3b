"""The queues of a WAN link, and what makes a set of them impossible. Rates are in bit/s, in each direction."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from ansible_collections.larkpool.htcondor.plugins.module_utils.daemons import STATE_DIR
from ansible_collections.larkpool.htcondor.plugins.module_utils.rates import to_mbit

UNCLASSIFIED, CONTROL = "unclassified", "control"
FIXED_NUMBERS = {UNCLASSIFIED: 0, CONTROL: 1}
MIN_RATE = 16_000
"""Open vSwitch gives every queue a frame a second."""
LIVE_FILE = f"{STATE_DIR}/live-queues.json"
Changes = dict[str, dict[str, Any]]
"""By a queue's name, the rates that an operator has set."""


class Queue(NamedTuple):
    name: str
    number: int
    rate: int
    """Guaranteed."""
    max_rate: int

    def describe(self) -> dict[str, Any]:
        """In Mbit/s."""
        return {**self._asdict(), "rate": to_mbit(self.rate), "max_rate": to_mbit(self.max_rate)}


def faults(queues: Sequence[Queue], link: int) -> Iterator[str]:
    for queue in queues:
        if min(queue.rate, queue.max_rate) < MIN_RATE:
            yield f"{queue.name} has a rate below {to_mbit(MIN_RATE)} Mbit/s, which would cut it off"
        elif queue.max_rate > link:
            yield f"{queue.name} may use {to_mbit(queue.max_rate)} Mbit/s, and the link has {to_mbit(link)}"
        elif queue.rate > queue.max_rate:
            most = "the link" if queue.max_rate == link else "its maximum"
            yield f"{queue.name} is guaranteed {to_mbit(queue.rate)} Mbit/s, and {most} is {to_mbit(queue.max_rate)}"
    if (promised := sum(queue.rate for queue in queues)) > link:
        largest = sorted(queues, key=lambda queue: -queue.rate)
        parts = ", ".join(f"{queue.name} {to_mbit(queue.rate)}" for queue in largest[:8]) + ", ..." * (len(queues) > 8)
        yield f"the guarantees add up to {to_mbit(promised)} Mbit/s ({parts}), and the link has {to_mbit(link)}"


def changed(queues: Sequence[Queue], changes: Changes) -> list[Queue]:
    return [queue._replace(**changes.get(queue.name, {})) for queue in queues]


def change(
    queues: Sequence[Queue], link: int, changes: Changes, name: str, rate: int | None, most: int | None, undo: bool
) -> Changes:
    """The operators' changes with one more, or one less. A lower maximum takes the guarantee down with it."""
    planned = next((queue for queue in queues if queue.name.lower() == name.strip().lower()), None)
    others = {other: rates for other, rates in changes.items() if other.lower() != name.strip().lower()}
    if not planned:
        if undo and others != changes:
            return others
        raise ValueError(f"there is no queue {name!r:.80}; there are {', '.join(queue.name for queue in queues[:50])}")
    (now,) = changed([planned], changes)
    most = now.max_rate if most is None else most
    rates: dict[str, Any] = {"rate": min(now.rate, most) if rate is None else rate, "max_rate": most}
    after = others if undo or planned._replace(**rates) == planned else {**others, planned.name: rates}
    if fault := next(faults(changed(queues, after), link), None):
        remedy = (
            "raise max_rate too" if rates["rate"] > most else "lower another queue's rate first" * ("add up" in fault)
        )
        raise ValueError(f"nothing was changed, as {fault}" + (f": {remedy}" if remedy else ""))
    return after
