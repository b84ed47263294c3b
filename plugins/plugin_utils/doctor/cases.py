"""Judging: runs the checks over what hosts have answered. It is pure.

A check is a function named ``check_*`` in a file of ``checks/``, found by its being there::

    def check_room(case: Case, ports: list[dict]) -> Iterator[Finding]

Each parameter after the first names a probe, and gets its answer. Where that probe didn't run, nor does the check.
A check keeps quiet about a symptom when `Case.ails` says that its cause is found. Two checks can't ask for each other.
"""

from __future__ import annotations

import functools
import importlib
import inspect
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from ansible_collections.larkpool.htcondor.plugins.plugin_utils.doctor.findings import FAULT, Finding

Check = Callable[..., Iterator[Finding]]
Record = Mapping[str, Any]
"""A host's ``brief``, what its probes have ``seen``, their ``errors``, and its clock's ``offset``. Or a ``failure``."""


@functools.cache
def checks() -> dict[str, tuple[Check, list[str]]]:
    """By ``SUBJECT.NAME``, each with its probes."""
    found = {}
    for path in sorted(Path(__file__).with_name("checks").glob("[a-z]*.py")):
        for name, check in vars(importlib.import_module(f"{__package__}.checks.{path.stem}")).items():
            if name.startswith("check_"):
                found[f"{path.stem}.{name.removeprefix('check_')}"] = check, [*inspect.signature(check).parameters][1:]
    return found


class Ward:
    """The hosts under examination. ``record_of`` gives None for any other."""

    def __init__(self, record_of: Callable[[str], Record | None]) -> None:
        self.case = functools.cache(lambda name: Case(name, record, self) if (record := record_of(name)) else None)


class Case:
    def __init__(self, name: str, record: Record, ward: Ward) -> None:
        self.name, self.record, self.ward = name, record, ward
        self.brief: Mapping[str, Any] = record["brief"]
        self.seen: Mapping[str, Any] = record.get("seen", {})
        self._found: dict[str, list[Finding]] = {}

    def findings(self) -> list[Finding]:
        return [finding for name in checks() for finding in self._run(name)]

    def ails(self, *names: str, on: str = "") -> bool:
        """Whether one of these checks finds a fault here, or ``on`` another host that is examined."""
        case = self.ward.case(on) if on and on != self.name else self
        return bool(case and any(each.severity == FAULT for name in names for each in case._run(name)))

    def is_down(self, host: str = "") -> bool:
        """Whether it is already found that no HTCondor answers there."""
        return self.ails("host.reached", "config.readable", "service.running", on=host)

    def ads(self, manager: str) -> list[dict[str, Any]] | None:
        """This host's ads in a manager's collector, and the collector's own. None if they are not known."""
        answer = self.seen["collectors"][manager]
        if not answer.get("joined"):
            return answer.get("ads")
        lister = self.ward.case(manager)
        listing = lister.seen.get("collectors", {}).get(manager, {}).get("listing") if lister else None
        if listing is None:
            return None
        return [*answer["ads"], *listing.get(self.seen["settings"]["FULL_HOSTNAME"].lower(), ())]

    def _run(self, name: str) -> list[Finding]:
        if name not in self._found:
            check, probes = checks()[name]
            try:
                found = [*check(self, *map(self.seen.get, probes))] if self.seen.keys() >= {*probes} else []
            except (LookupError, TypeError, ValueError, AttributeError, ArithmeticError) as error:
                # Root on one host chooses its answers, and must not cost the others their report.
                cause = f"its answers make no sense to the check {name} ({error!r})"
                found = [Finding("host.answers", cause, "see that its Larkpool daemons are of this release")]
            self._found[name] = [replace(each, hosts=(self.name,)) for each in found]
        return self._found[name]
