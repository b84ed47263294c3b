"""Rules that a schedd applies to jobs. Each function adds one rule to a `Part`, where no other setting can drop it."""

from __future__ import annotations

from ansible_collections.larkpool.htcondor.plugins.module_utils.config_syntax import classad_string, literal
from ansible_collections.larkpool.htcondor.plugins.plugin_utils.model import Part

# A job that comes from work the schedd took earlier: a DAG's node, a job made late by a factory, a routed job.
# To refuse it would fail that work, with nobody at a terminal to read why. Any user can make a job look like one, so
# this may only choose between refusing a job and taking it under the rules.
FROM_ACCEPTED_WORK = (
    "(DAGManJobId isnt undefined || RoutedFromJobId isnt undefined"
    " || (JobMaterializeDigestFile isnt undefined && JobFactoryId is undefined))"
)


def text(message: str) -> str:
    """``message`` as a ClassAd string inside a knob."""
    return literal(classad_string(message))


def add_names(part: Part, knob: str, *names: str) -> None:
    part.append[knob] = [*part.append.get(knob, ()), *names]


def transform(part: Part, name: str, *statements: str) -> None:
    """Edit each new job, after the site's own transforms."""
    part.fixed[f"JOB_TRANSFORM_{name}"] = "\n".join(statements)
    add_names(part, "JOB_TRANSFORM_NAMES", name)


def refuse_at_submit(part: Part, name: str, condition: str, reason: str, *, only_warn: bool = False) -> None:
    """Refuse a new job for which ``condition`` is true. ``reason`` is an expression."""
    part.fixed[f"SUBMIT_REQUIREMENT_{name}"] = f"({condition}) =!= true"
    part.fixed[f"SUBMIT_REQUIREMENT_{name}_REASON"] = reason
    if only_warn:
        part.fixed[f"SUBMIT_REQUIREMENT_{name}_IS_WARNING"] = True
    add_names(part, "SUBMIT_REQUIREMENT_NAMES", name)


def hold_while_idle(part: Part, name: str, condition: str, reason: str) -> None:
    """Hold an idle job for which ``condition`` has become true, as after condor_qedit. Running jobs are left alone."""
    part.fixed[f"SYSTEM_PERIODIC_HOLD_{name}"] = f"JobStatus == 1 && ({condition}) =?= true"
    part.fixed[f"SYSTEM_PERIODIC_HOLD_{name}_REASON"] = reason
    add_names(part, "SYSTEM_PERIODIC_HOLD_NAMES", name)
