"""Default and maximum walltime.

A job's own limit is HTCondor's ``allowed_job_duration``. Its owner can edit that, and the times in its ad too, so the
maximum is stamped on the job at submit and kept by the execute point's clock.
"""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from ansible_collections.larkpool.htcondor.plugins.module_utils.quantities import format_duration, parse_duration
from ansible_collections.larkpool.htcondor.plugins.plugin_utils import job_policy
from ansible_collections.larkpool.htcondor.plugins.plugin_utils.job_limits import default_and_maximum, in_range
from ansible_collections.larkpool.htcondor.plugins.plugin_utils.model import Host, Part, Problem, Site

# Read after pool_config and the site's own files, since it extends their PREEMPT and WANT_HOLD.
FILE = "zy-larkpool-walltime.conf"

STAMP = "LarkpoolMaxWalltime"
HOLD_SUBCODE = 7001
# DAGMan runs in the scheduler universe, for as long as all of its nodes take.
_NOT_DAGMAN = "REQUIREMENTS JobUniverse != 7"


def check(site: Site) -> Iterable[Problem]:
    hosts = {host.name: host for host in (*site.access_points, *site.execute_points)}
    return site.disagreement("pool_max_walltime", hosts.values())


def plan(host: Host, site: Site) -> Part | None:
    if host["pool_default_walltime"] is None and host["pool_max_walltime"] is None:
        return None
    part = Part()
    remedy = 'Write a time with its unit, such as 90m, 48h, 2d, 86400s or "48:00:00".'
    default, maximum = default_and_maximum(host, "walltime", _read, remedy, part.problems)
    if host.is_access_point and (default or maximum):
        statements = [_NOT_DAGMAN]
        if default:
            # A job that sets only allowed_execute_duration has chosen its limit too.
            chosen = f"AllowedJobDuration ?: (AllowedExecuteDuration is undefined ? {default} : undefined)"
            statements.append(f"EVALSET AllowedJobDuration {chosen}")
        if maximum:
            statements.append(f"SET {STAMP} {maximum}")
            _refuse_longer(part, maximum)
        job_policy.transform(part, "LarkpoolWalltime", *statements)
    if host.is_execute_point and maximum:
        part.knobs["LARKPOOL_WALLTIME_USED_UP"] = f"(time() - MY.JobStart > TARGET.{STAMP}) =?= true"
        reason = "The job ran for longer than the maximum walltime of this pool"
        part.knobs["use policy"] = f"WANT_HOLD_IF(LARKPOOL_WALLTIME_USED_UP, {HOLD_SUBCODE}, {reason})"
    return part


def _read(value: Any) -> int:
    return in_range(parse_duration(value), value, 1)


def _refuse_longer(part: Part, maximum: int) -> None:
    above = f"(AllowedJobDuration > {STAMP}) =?= true || (AllowedExecuteDuration > {STAMP}) =?= true"
    reason = (
        "allowed_job_duration or allowed_execute_duration is above this pool's maximum walltime of"
        f" {format_duration(maximum)} ({maximum} seconds)."
    )
    condition = f"({above}) && !{job_policy.FROM_ACCEPTED_WORK}"
    job_policy.refuse_at_submit(part, STAMP, condition, job_policy.text(reason))
    job_policy.add_names(part, "PROTECTED_JOB_ATTRS", STAMP)
    # Or a job could be submitted to the scheduler universe, which gets no stamp, and then be moved.
    job_policy.add_names(part, "IMMUTABLE_JOB_ATTRS", "JobUniverse")
