"""What HTCondor does with ``request_bandwidth``.

Left alone it would carve a negative request out of a slot, which grows the slot, and let a fractional one block its
owner's later jobs. The access point therefore keeps each request a plain number, and the execute point checks again.
"""

from __future__ import annotations

from ansible_collections.larkpool.htcondor.plugins.plugin_utils import job_policy
from ansible_collections.larkpool.htcondor.plugins.plugin_utils.model import Part

# An expression could pass the startd's check and then give another value when the slot is carved. Only the job's own
# ad can look at how its request is written. A startd prefers _condor_RequestBandwidth where a job has it.
_PLAIN = "LarkpoolRequestIsPlain"
_IS_PLAIN = (
    'regexp("^([0-9]*|undefined)$", unparse(RequestBandwidth))'
    ' && member(unparse(_condor_RequestBandwidth), {"", unparse(RequestBandwidth)})'
)
_VM_UNIVERSE = 13


def for_access_point(most: int) -> Part:
    """``most`` is in Mbit/s."""
    part = Part()
    job_policy.transform(
        part,
        "LarkpoolBandwidthValue",
        "REQUIREMENTS (isInteger(RequestBandwidth) || isReal(RequestBandwidth))"
        " && RequestBandwidth == int(RequestBandwidth)",
        "EVALSET RequestBandwidth int(RequestBandwidth)",
    )
    job_policy.transform(part, "LarkpoolBandwidthForm", f"SET {_PLAIN} {_IS_PLAIN}")
    job_policy.add_names(part, "IMMUTABLE_JOB_ATTRS", _PLAIN)
    rules = {
        "LarkpoolBandwidthNumber": (
            f"{_PLAIN} is false || ({_PLAIN} is undefined && !({_is_allowed('MY', None)}))",
            "request_bandwidth must be a whole number of Mbit/s, 0 or more, with no unit",
        ),
        "LarkpoolBandwidthMaximum": (
            f"RequestBandwidth > {most}",
            f"request_bandwidth is above this site's maximum of {most} Mbit/s",
        ),
    }
    for name, (broken, reason) in rules.items():
        job_policy.refuse_at_submit(
            part, name, f"({broken}) && !{job_policy.FROM_ACCEPTED_WORK}", job_policy.text(reason)
        )
        job_policy.hold_while_idle(part, name, broken, job_policy.text(reason))
    return part


def start_clause(most: int) -> str:
    """What a shaped node asks of a job, whichever access point it comes from."""
    return " && ".join(
        (
            "MY.LarkpoolNetworkReady is true",
            f"TARGET.{_PLAIN} isnt false",
            f"({_is_allowed('TARGET', most)})",
            "(TARGET._condor_RequestBandwidth is undefined"
            " || TARGET._condor_RequestBandwidth is TARGET.RequestBandwidth)",
            # Their processes would be a daemon's children, outside the job's namespace.
            f"TARGET.WantDocker isnt true && TARGET.JobUniverse isnt {_VM_UNIVERSE}",
        )
    )


def _is_allowed(scope: str, most: int | None) -> str:
    request = f"{scope}.RequestBandwidth"
    ceiling = "" if most is None else f" && {request} <= {most}"
    return f"{request} is undefined || (isInteger({request}) && {request} >= 0{ceiling})"
