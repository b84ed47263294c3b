"""Default and maximum requests for cores, memory, disk and GPUs.

The schedd stamps each new job with the maxima of the day, so a job that it has accepted is never caught by a lower one.
It refuses or holds a job whose request it can work out. Execute points check again, which covers the requests that
depend on the machine, the time or chance.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

from ansible_collections.larkpool.htcondor.plugins.module_utils.quantities import KIB, MIB, format_size, parse_size
from ansible_collections.larkpool.htcondor.plugins.plugin_utils import job_policy
from ansible_collections.larkpool.htcondor.plugins.plugin_utils.job_limits import default_and_maximum, in_range
from ansible_collections.larkpool.htcondor.plugins.plugin_utils.model import Host, Part, Problem, Site

FILE = "41-larkpool-requests.conf"


def _memory(value: Any) -> int:
    megabytes = -(-parse_size(value, MIB) // MIB)
    if megabytes <= 512 and not str(value).strip()[-1].isalpha():
        raise ValueError(f"{value!r} has no unit, and would be only {megabytes} MB")
    return in_range(megabytes, value, 1)


def _disk(value: Any) -> int:
    return in_range(-(-parse_size(value) // KIB), value, 1, 2**50)


@dataclass(frozen=True)
class Resource:
    name: str
    """As in a slot's ad."""
    read: Callable[[Any], int]
    remedy: str
    unit: int = 0
    """In bytes, for a size."""
    quantum: int = 1
    """What HTCondor rounds a request up to, in that unit."""

    @property
    def stamp(self) -> str:
        return f"LarkpoolMax{self.name}"

    def show(self, amount: int) -> str:
        return format_size(amount * self.unit) if self.unit else str(amount)


RESOURCES = (
    Resource("Cpus", lambda value: in_range(value, value, 1), "Write a number of cores, from 1."),
    Resource("GPUs", lambda value: in_range(value, value, 0), "Write a number of GPUs, from 0."),
    Resource("Memory", _memory, "Write a size with its unit, such as 512MB or 4GB.", MIB, 128),
    Resource("Disk", _disk, "Write a size with its unit, such as 500MB or 20GB.", KIB, 1024),
)
_OPTIONS = [f"pool_{kind}_{resource.name.lower()}" for kind in ("default", "max") for resource in RESOURCES]


def check(site: Site) -> Iterable[Problem]:
    hosts = list({host.name: host for host in (*site.access_points, *site.execute_points)}.values())
    for resource in RESOURCES:
        yield from site.disagreement(f"pool_max_{resource.name.lower()}", hosts)


def plan(host: Host, site: Site) -> Part | None:
    if host.given.isdisjoint(_OPTIONS):
        return None
    part = Part()
    stamps, clauses = [], []
    for resource in RESOURCES:
        option = resource.name.lower()
        default, maximum = default_and_maximum(host, option, resource.read, resource.remedy, part.problems)
        if default is not None and host.is_access_point:
            part.fixed[f"JOB_DEFAULT_REQUEST{option.upper()}"] = default
        if maximum is not None and host.is_access_point:
            stamps.append(f"SET {resource.stamp} {maximum}")
            _limit_at_schedd(part, resource, maximum)
        if maximum is not None and host.is_execute_point:
            clauses.append(_limit_at_startd(part, resource, maximum))
    if stamps:
        job_policy.transform(part, "LarkpoolMaxima", *stamps)
    if clauses:
        part.require["START"] = " && ".join(clauses)
    return part


def _requests(resource: Resource, scope: str = "") -> list[str]:
    # A startd takes _condor_RequestX in place of RequestX from any job that has it.
    return [f"{scope}{prefix}Request{resource.name}" for prefix in ("", "_condor_")]


def _above(amounts: list[str], limit: str) -> str:
    """Each amount is compared on its own, so that one which is no number cannot hide another."""
    return " || ".join(f"({amount} > {limit}) =?= true" for amount in amounts)


def _limit_at_schedd(part: Part, resource: Resource, maximum: int) -> None:
    above = _above(_requests(resource), f"max({{{maximum}, {resource.stamp}}})")
    above = f"{resource.stamp} isnt undefined && ({above})"
    unit = {MIB: " MB", KIB: " KB"}.get(resource.unit, "")
    before = job_policy.text(f"request_{resource.name.lower()} is ")
    after = job_policy.text(f"{unit}, above this pool's maximum of {resource.show(maximum)} for one job.")
    amount = f"max({{Request{resource.name} ?: 0, _condor_Request{resource.name} ?: 0}})"
    reason = f"strcat({before}, {amount}, {after})"
    job_policy.refuse_at_submit(part, resource.stamp, f"{above} && !{job_policy.FROM_ACCEPTED_WORK}", reason)
    job_policy.hold_while_idle(part, resource.stamp, above, reason)
    job_policy.add_names(part, "PROTECTED_JOB_ATTRS", resource.stamp)


def _limit_at_startd(part: Part, resource: Resource, maximum: int) -> str:
    """The clause for START. A request may be rounded up before START sees it, so the limit is rounded too."""
    name, stamp = resource.name.upper(), f"TARGET.{resource.stamp}"
    amounts = _requests(resource, "TARGET.")
    limit = f"quantize(max({{{maximum}, {stamp}}}), {resource.quantum})"
    # A slot's disk is a fraction of the volume, which leaves nothing exact to compare.
    if resource.name != "Disk":
        # A request can give one value when it is checked and another when the slot is cut, so check the slot as well.
        amounts.append(f"(MY.DynamicSlot ? MY.{resource.name} : 0)")
        request = f"Request{resource.name} = {maximum}"
        sites_rounding = f"$(MODIFY_REQUEST_EXPR_REQUEST{name}:0), $(CONSUMPTION_{name}:0)"
        limit = f"max({{{limit}, [{request}; TARGET = [{request}]; Rounded = max({{{sites_rounding}}})].Rounded}})"
    part.fixed[f"LARKPOOL_MAX_{name}"] = limit
    part.fixed[f"LARKPOOL_ABOVE_MAX_{name}"] = _above(amounts, f"$(LARKPOOL_MAX_{name})")
    return f"({stamp} is undefined || !($(LARKPOOL_ABOVE_MAX_{name})))"
