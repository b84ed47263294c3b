"""Clocks, on which tokens, certificates and leases depend."""

from __future__ import annotations

from collections.abc import Iterator

from ansible_collections.larkpool.htcondor.plugins.plugin_utils.doctor.cases import Case
from ansible_collections.larkpool.htcondor.plugins.plugin_utils.doctor.findings import Finding
from ansible_collections.larkpool.htcondor.plugins.plugin_utils.wording import duration

TOLERANCE = 60
_REMEDY = "synchronise it with NTP (`timedatectl` shows the state)"


def check_control_node(case: Case) -> Iterator[Finding]:
    offset, to_managers = case.record.get("offset", 0), _offsets(case).values()
    # A host that keeps its managers' time shares their finding.
    agrees = not case.brief.get("is_manager") and to_managers and max(map(abs, to_managers)) <= TOLERANCE
    if abs(offset) > TOLERANCE and not agrees:
        yield Finding(
            "clock.skew", f"its clock is {_said(offset)} the control node's", f"if it is the wrong one, {_REMEDY}"
        )


def check_managers(case: Case) -> Iterator[Finding]:
    for name, offset in _offsets(case).items():
        if abs(offset) > TOLERANCE and not (
            case.ails("clock.control_node") or case.ails("clock.control_node", on=name)
        ):
            yield Finding("clock.skew", f"its daemons' clock is {_said(offset)} that of {name}", _REMEDY)


def _offsets(case: Case) -> dict[str, float]:
    """By manager. An ad says when it was sent, and the collector adds when it came."""
    found = {}
    for name in case.seen.get("collectors", {}):
        ads = [ad for ad in case.ads(name) or () if ad["MyType"] != "Collector" and "MyCurrentTime" in ad]
        if ads:
            found[name] = min((ad["MyCurrentTime"] - ad["LastHeardFrom"] for ad in ads), key=abs)
    return found


def _said(offset: float) -> str:
    return f"{duration(offset)} {'ahead of' if offset > 0 else 'behind'}"
