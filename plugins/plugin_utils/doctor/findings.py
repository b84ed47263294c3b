"""What doctor has to say, and its report."""

from __future__ import annotations

import textwrap
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import asdict, dataclass, replace
from typing import Any

from ansible_collections.larkpool.htcondor.plugins.plugin_utils.model import Problem
from ansible_collections.larkpool.htcondor.plugins.plugin_utils.wording import harmless, listed

FAULT, WARNING = "fault", "warning"
RUN_SITE = "run larkpool.htcondor.site"
_LONGEST = 600


@dataclass(frozen=True)
class Finding:
    """Leave the host's own name out of the text, so that equal findings fold into one."""

    check: str
    """``SUBJECT.WHAT``, where the subject is the file in ``checks/``."""
    cause: str
    remedy: str
    severity: str = FAULT
    hosts: tuple[str, ...] = ()

    @classmethod
    def of_problem(cls, problem: Problem) -> Finding:
        return cls("inventory.error", f"{problem.variable}: {problem.message}", problem.remedy, hosts=problem.hosts)


def report(findings: Iterable[Finding], examined: int) -> dict[str, Any]:
    """As the module returns it, and the command prints it in JSON."""
    hosts: dict[Finding, list[str]] = {}
    for each in findings:
        text = {"cause": _clause(each.cause), "remedy": _clause(each.remedy)}
        hosts.setdefault(replace(each, hosts=(), **text), []).extend(each.hosts)
    folded = [asdict(each) | {"hosts": sorted(set(names))} for each, names in hosts.items()]
    folded.sort(key=lambda each: (each["severity"], each["check"], each["hosts"][:1], each["cause"]))
    return {"ok": all(each["severity"] != FAULT for each in folded), "examined": examined, "findings": folded}


def _clause(text: str) -> str:
    text = harmless(" ".join(text.split())).rstrip(".")
    return text if len(text) <= _LONGEST else f"{text[:_LONGEST]}..."


def lines(found: Mapping[str, Any], width: int = 120) -> Iterator[str]:
    for each in found["findings"]:
        yield f"{each['severity'].upper()} {each['check']} on {listed(each['hosts'], 8) or 'the control node'}"
        for label in ("cause", "remedy"):
            yield from textwrap.wrap(
                each[label],
                width,
                initial_indent=f"  {label + ':':<8}",
                subsequent_indent=" " * 10,
                break_long_words=False,
                break_on_hyphens=False,
            )
    yield summary(found)


def summary(found: Mapping[str, Any]) -> str:
    faults = sum(each["severity"] == FAULT for each in found["findings"])
    return f"{faults} fault(s) and {len(found['findings']) - faults} warning(s) on {found['examined']:,} host(s)."
