"""The plan of an Ansible run: built once, and read by every task through the run's private temporary directory.

Each task runs in a process of its own, and facts are copied for every host, so neither can hold a site's plan.
"""

from __future__ import annotations

import fcntl
import hashlib
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ansible import constants
from ansible.errors import AnsibleError
from ansible.template import Templar
from ansible_collections.larkpool.htcondor.plugins.plugin_utils.model import SITE_GROUPS

MAX_PROBLEMS_SHOWN = 200


def plan_hostvars(groups: Mapping[str, Any], hostvars: Any, loader: Any) -> Any:
    """The `Plan` for Ansible's ``groups`` and ``hostvars``."""
    # Imported here because most tasks only read the plan, and each pays for its imports anew.
    from ansible_collections.larkpool.htcondor.plugins.plugin_utils.inventory import plain, read_site
    from ansible_collections.larkpool.htcondor.plugins.plugin_utils.planner import plan_site

    def render(variables: Mapping[str, Any], value: Any) -> Any:
        return Templar(loader, {**variables, "hostvars": hostvars}).template(value)

    return plan_site(*read_site(plain(groups), hostvars.raw_get, render))


def check_site(variables: Mapping[str, Any], loader: Any, play: str = "") -> list[str]:
    """Plans the site, unless that is done for this ``play``. Returns the warnings, and raises the errors."""
    summary_path = _directory() / "summary"
    _directory().mkdir(exist_ok=True)
    with summary_path.open("a+") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        file.seek(0)
        summary = json.loads(file.read() or "{}")
        if not summary or (play and summary["play"] != play):
            plan = plan_hostvars(variables["groups"], variables["hostvars"], loader)
            for name, host in plan.hosts.items():
                _path(name).write_text(json.dumps(host))
            summary = {"play": play, "errors": [*map(str, plan.errors)], "warnings": [*map(str, plan.warnings)]}
            file.truncate(0)
            json.dump(summary, file)
    if errors := summary["errors"]:
        lines = "".join(f"\n- {error}" for error in errors[:MAX_PROBLEMS_SHOWN])
        more = "\n`larkpool plan` lists the rest." if len(errors) > MAX_PROBLEMS_SHOWN else ""
        raise AnsibleError(f"The inventory has {len(errors)} error(s), so no host was changed:{lines}{more}")
    return summary["warnings"]


def host_plan(name: str, variables: Mapping[str, Any], loader: Any) -> dict[str, Any]:
    check_site(variables, loader)
    try:
        return json.loads(_path(name).read_text())
    except FileNotFoundError:
        raise AnsibleError(f"{name} has no plan: put it in one of the groups {', '.join(SITE_GROUPS)}.") from None


def _directory() -> Path:
    return Path(constants.DEFAULT_LOCAL_TMP) / "larkpool"


def _path(host: str) -> Path:
    return _directory() / hashlib.sha256(host.encode()).hexdigest()
