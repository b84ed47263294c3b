#!/usr/bin/python
from __future__ import annotations

DOCUMENTATION = r"""
module: condor_config
short_description: Change HTCondor's configuration without costing a job
author: The Larkpool maintainers
description:
  - Stages files for C(/etc/condor/config.d), has the host's HTCondor read them together with its other files, swaps
    them in, and then does what the change needs, which is nothing, a reconfig or a restart.
  - A restart waits while the host runs jobs. It is recorded on the host, and every call warns of it until one finds
    the host idle.
  - A file that Larkpool didn't write is never replaced or removed.
attributes:
  check_mode: {description: Reports the change and what it needs., support: full}
  diff_mode: {description: Shows each file before and after., support: full}
options:
  name:
    description:
      - The name of one file, such as V(95-maintenance). HTCondor reads files in text order, and the last value wins.
      - The site playbook leaves it alone.
    type: str
  knobs:
    description: The whole content of the file O(name), as knobs and their values. Macros stay live.
    type: dict
  state:
    description: Whether the file O(name) exists.
    type: str
    choices: [present, absent]
    default: present
  files:
    description: A set of files, as names and texts, in place of O(name). An empty set applies what is pending.
    type: dict
  prune:
    description: A glob. Larkpool's files that match it, and that this call doesn't name, are removed.
    type: str
  restart:
    description:
      - V(idle) restarts only a host that runs no job, and V(never) only records the need.
      - V(drain) takes no new jobs and waits up to O(drain_timeout) for the running ones. An access point doesn't wait
        for jobs on other hosts, which reconnect.
    type: str
    choices: [idle, never, drain]
    default: idle
  drain_timeout:
    description:
      - Seconds to wait with O(restart=drain), up to 600. If jobs remain, the host takes no new ones for 15 minutes,
        so that another call can go on. With V(0) it takes jobs again at once.
    type: int
    default: 60
  start:
    description: Whether to enable the service, and to start it if it is stopped.
    type: bool
    default: false
  confirm_timeout:
    description: Seconds to wait for the host's daemons to be in the collector, at their address. V(0) skips it.
    type: int
    default: 0
  pool_hosts:
    description:
      - With O(prune), on a central manager, the hosts that must all have left a child collector or broker before it is
        stopped. With none it keeps running.
    type: list
    elements: str
    default: []
"""

EXAMPLES = r"""
- name: Take no new jobs
  larkpool.htcondor.condor_config:
    name: 95-maintenance
    knobs:
      START: false

- name: Take jobs again
  larkpool.htcondor.condor_config:
    name: 95-maintenance
    state: absent

- name: Apply a pending restart if the host is idle
  larkpool.htcondor.condor_config:
    files: {}
"""

RETURN = r"""
files:
  description: The names of the files that were written or removed.
  type: list
  elements: str
  returned: success
needs:
  description: What the running daemons needed, V(nothing), V(reconfig) or V(restart).
  type: str
  returned: success
action:
  description: What was done to the daemons, V(none), V(reconfig), V(restart) or V(start).
  type: str
  returned: success
restart_pending:
  description: The knobs and other reasons for which a restart still waits.
  type: list
  elements: str
  returned: success
jobs:
  description: The number of jobs that a restart waits for.
  type: int
  returned: success
new_collector:
  description: Whether this host's collector has started since the last confirmation, and so may lack other hosts.
  type: bool
  returned: success
token_refused:
  description: Whether the confirmation failed because the collector refuses the host's token.
  type: bool
  returned: failure
"""

from dataclasses import asdict
from typing import Any

from ansible.module_utils.basic import AnsibleModule
from ansible_collections.larkpool.htcondor.plugins.module_utils import extra_collectors
from ansible_collections.larkpool.htcondor.plugins.module_utils.condor_collector import TokenRefusedError
from ansible_collections.larkpool.htcondor.plugins.module_utils.condor_converge import Converger, Outcome
from ansible_collections.larkpool.htcondor.plugins.module_utils.condor_files import (
    SITE_FILES,
    FileSet,
    Knobs,
    is_installed,
)
from ansible_collections.larkpool.htcondor.plugins.module_utils.condor_pending import lock_host
from ansible_collections.larkpool.htcondor.plugins.module_utils.condor_tools import CondorError
from ansible_collections.larkpool.htcondor.plugins.module_utils.config_syntax import ConfigSyntaxError, render


def wanted_files(params: dict[str, Any]) -> dict[str, str | None]:
    if params["name"] is None:
        if not all(isinstance(text, str) for text in params["files"].values()):
            raise CondorError("each of `files` is a name with the file's text; for knobs, use `name` and `knobs`")
        return params["files"]
    if params["state"] == "present" and params["knobs"] is None:
        raise CondorError("give the file's `knobs`, or `state: absent`")
    return {params["name"]: render(params["knobs"]) if params["state"] == "present" else None}


def bridging_files(module: AnsibleModule, converger: Converger) -> dict[str, str]:
    """What keeps hosts in the pool while only some of them know of a change in the number of collectors."""
    before, after, bridges = converger.before, converger.knobs, {}
    if retired := extra_collectors.retired(before, after, module.params["pool_hosts"]):
        bridges[extra_collectors.RETIRED_FILE] = extra_collectors.retired_text(retired)
    on_detour = extra_collectors.DETOUR_FILE in converger.files.changes
    # In check mode the managers haven't started what they are about to.
    if module.check_mode and not on_detour:
        return bridges
    if absent := extra_collectors.absent(before if converger.service.running else Knobs(), after, not on_detour):
        bridges[extra_collectors.DETOUR_FILE] = extra_collectors.detour_text(after, absent)
        module.warn(
            f"{', '.join(sorted(absent))} doesn't answer, so {after['FULL_HOSTNAME']} uses that manager's main"
            " collector. Converge the manager, and then this host again."
        )
    return bridges


def converge(module: AnsibleModule, result: dict[str, Any]) -> None:
    params = module.params
    if not 0 <= params["drain_timeout"] <= 600:
        raise CondorError("drain_timeout is from 0 to 600 seconds: call again to wait longer")
    lock_host()
    wanted = wanted_files(params)
    files = FileSet(wanted, params["prune"] or "")
    result.update(files=list(files.changes), diff=files.diff())
    if not is_installed():
        if not module.check_mode:
            raise CondorError("HTCondor is not installed on this host")
        result.update(
            asdict(Outcome(bool(files.changes) or params["start"], action="start" if params["start"] else "none"))
        )
        return
    converger = Converger(files, module.check_mode)
    if params["prune"] == SITE_FILES and (bridges := bridging_files(module, converger)):
        files = FileSet({**wanted, **bridges}, SITE_FILES)
        result.update(files=list(files.changes), diff=files.diff())
        converger = Converger(files, module.check_mode)
    for knob, source in sorted(converger.overridden(wanted).items()):
        module.warn(f"{knob} is set again by {source}, which HTCondor reads later.")
    try:
        converger.apply(params["start"], params["restart"], params["drain_timeout"])
    finally:
        result.update(asdict(converger.outcome))
    if result["restart_pending"] and params["restart"] != "drain":
        module.warn(
            f"{converger.knobs['FULL_HOSTNAME']} needs a restart for {', '.join(result['restart_pending'])}, and runs"
            f" {converger.service.jobs()} job(s). Run this again when it is idle, or run larkpool.htcondor.roll."
        )
    if params["confirm_timeout"] > 0:
        for warning in converger.confirm(params["confirm_timeout"]):
            module.warn(warning)
        result["new_collector"] = converger.outcome.new_collector


def main() -> None:
    module = AnsibleModule(
        argument_spec={
            "name": {"type": "str"},
            "knobs": {"type": "dict"},
            "state": {"type": "str", "choices": ["present", "absent"], "default": "present"},
            "files": {"type": "dict"},
            "prune": {"type": "str"},
            "restart": {"type": "str", "choices": ["idle", "never", "drain"], "default": "idle"},
            "drain_timeout": {"type": "int", "default": 60},
            "start": {"type": "bool", "default": False},
            "confirm_timeout": {"type": "int", "default": 0},
            "pool_hosts": {"type": "list", "elements": "str", "default": []},
        },
        required_one_of=[("name", "files")],
        mutually_exclusive=[("name", "files"), ("knobs", "files")],
        supports_check_mode=True,
    )
    result: dict[str, Any] = {}
    try:
        converge(module, result)
    except (CondorError, ConfigSyntaxError, OSError) as error:
        result.pop("diff", None)
        module.fail_json(msg=str(error), token_refused=isinstance(error, TokenRefusedError), **result)
    module.exit_json(**result)


if __name__ == "__main__":
    main()
