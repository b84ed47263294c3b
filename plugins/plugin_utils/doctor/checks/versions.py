"""HTCondor promises that adjacent major versions work together, and no more."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from ansible_collections.larkpool.htcondor.plugins.module_utils.condor_versions import satisfies
from ansible_collections.larkpool.htcondor.plugins.plugin_utils.doctor.cases import Case
from ansible_collections.larkpool.htcondor.plugins.plugin_utils.doctor.findings import RUN_SITE, WARNING, Finding


def check_managers(case: Case, collectors: dict[str, Any]) -> Iterator[Finding]:
    for name, answer in collectors.items():
        if len(versions := answer.get("versions", {})) < 2:
            continue
        ours, theirs = versions["local"], versions["remote"]
        ahead = int(ours.partition(".")[0]) - int(theirs.partition(".")[0])
        cause = f"it runs HTCondor {ours}, and the central manager {name} runs {theirs}"
        if ahead > 1 and "ADVERTISE_STARTD" in case.brief["questions"]["rights"]:
            remedy = "upgrade the central managers first, with pool_version"
            yield Finding("versions.incompatible", f"{cause}, which never matches a job to it", remedy)
        elif ahead > 1 or ahead < -2:  # A 25 manager is known to serve hosts of 23.
            remedy = "bring them within one major version, with pool_version"
            yield Finding("versions.apart", f"{cause}, which are not promised to work together", remedy, WARNING)


def check_planned(case: Case, settings: dict[str, str]) -> Iterator[Finding]:
    installed, wanted = settings and settings["CONDOR_VERSION"], case.brief["version"]
    if installed and not satisfies(installed, wanted) and not case.ails("service.pending"):
        yield Finding("versions.unplanned", f"it has HTCondor {installed}, and pool_version is {wanted}", RUN_SITE)
