#!/usr/bin/python
# GNU General Public License v3.0+ (see https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: condor_user
short_description: Set a user's priority, or ban them
version_added: 0.1.0
author: The Larkpool maintainers
description:
  - Sets a user's priority factor on a central manager, or bans and unbans them on an access point. It needs root.
  - Both last across restarts and later runs of the site's playbook.
  - Any one of several central managers will do. Of access points that share a spool, call it on all, as each keeps its
    own bans for when it runs the schedd.
attributes:
  check_mode: {description: Reports what would change., support: full}
  diff_mode: {description: "Shows the factors, the ban and the jobs before and after.", support: full}
options:
  name:
    description: The user, as V(alice) in the pool's own domain or V(bob@example.org) in another.
    type: str
    required: true
    aliases: [user]
  priority_factor:
    description:
      - From 1 up. A user with twice the factor gets half the cores; HTCondor's default is 1000.
      - It is set for the user's jobs in each of the projects that they are in now. It weighs them against the other
        users of the same project, and does not change the project's quota.
    type: float
  banned:
    description:
      - Whether the access point refuses the user's new jobs, the next nodes of their DAGs included.
      - Lifting a ban releases the jobs that it held, and also enables a user whom C(condor_qusers) has disabled.
    type: bool
  reason:
    description: What a banned user reads when they submit. Unset, a reason that is in place stays.
    type: str
  jobs:
    description: What a ban does to the jobs that the user already has. An owner can release their own held jobs.
    type: str
    default: keep
    choices:
      keep: Nothing. Running jobs finish, and idle ones still start.
      hold_idle: Hold the idle jobs. Running jobs finish.
      hold: Hold them all, which stops the running ones.
      remove: Remove them all.
"""

EXAMPLES = r"""
- name: Halve a user's share (on a central manager)
  larkpool.htcondor.condor_user:
    name: alice
    priority_factor: 2000

- name: Stop a user from submitting, and let their running jobs finish (on access points)
  larkpool.htcondor.condor_user:
    name: alice
    banned: true
    reason: Your jobs overload the file server. Please call the help desk.
    jobs: hold_idle

- name: Lift the ban, and release the jobs that it held
  larkpool.htcondor.condor_user:
    name: alice
    banned: false
"""

RETURN = r"""
user:
  description: The user with their domain.
  returned: success
  type: str
  sample: alice@example.org
priority_factors:
  description: The factor of each name that the negotiator charges the user under.
  returned: when O(priority_factor) is set
  type: dict
  sample: {atlas.alice@example.org: 2000}
banned:
  description: Whether the user is banned.
  returned: when O(banned) is set
  type: bool
reason:
  description: The reason for the ban.
  returned: when O(banned) is set
  type: str
jobs:
  description: The ids of the jobs that this call held, removed or released.
  returned: when O(banned) is set
  type: list
  elements: str
"""

import math
import os
import tempfile
from dataclasses import dataclass, field
from typing import Any

from ansible.module_utils.basic import AnsibleModule
from ansible_collections.larkpool.htcondor.plugins.module_utils import accounting, bans, condor_tools
from ansible_collections.larkpool.htcondor.plugins.module_utils.condor_tools import CondorError
from ansible_collections.larkpool.htcondor.plugins.module_utils.config_syntax import ConfigSyntaxError

HOLD_REASON = "Held because the user is banned"
DEFAULT_REASON = "ask the pool's administrators"
# For each choice of `jobs`: the word for the diff, the command, and the jobs that it is for.
JOB_ACTIONS = {
    "hold_idle": ("held", ["condor_hold", "-reason", HOLD_REASON], "JobStatus == 1"),
    "hold": ("held", ["condor_hold", "-reason", HOLD_REASON], "member(JobStatus, {1, 2, 6, 7})"),
    "remove": ("removed", ["condor_rm"], "JobStatus != 3"),
}
RELEASE = ("released", ["condor_release"], f'JobStatus == 5 && regexp("^{HOLD_REASON}", HoldReason)')


@dataclass
class Change:
    before: dict[str, Any] = field(default_factory=dict)
    after: dict[str, Any] = field(default_factory=dict)
    commands: list[list[str]] = field(default_factory=list)
    ban_file: str = ""
    reconfigure: bool = False
    job_command: list[str] = field(default_factory=list)
    jobs: list[str] = field(default_factory=list)

    @property
    def changes_anything(self) -> bool:
        return self.reconfigure or self.before != self.after


def plan_priority(change: Change, user: str, domain: str, factor: float) -> None:
    if not 1 <= factor <= 1e30:
        raise CondorError(f"priority_factor is {factor:g}, and must be from 1 to 1e30")
    if not condor_tools.runs_daemon("COLLECTOR"):
        raise CondorError("priority_factor is set on a central manager, and this host is not one")
    current = {record["Name"]: record["PriorityFactor"] for record in condor_tools.priorities()}
    user_map = condor_tools.config_value(accounting.MAP_KNOB)
    names = accounting.submitters(user, domain, user_map) if user_map else [user]
    before = change.before["priority_factors"] = {name: current.get(name) for name in names}
    after = change.after["priority_factors"] = dict(before)
    for name in names:
        # The negotiator rounds what it stores and prints.
        if not math.isclose(before[name] or 0, factor, rel_tol=1e-5):
            after[name] = factor
            change.commands.append(["condor_userprio", "-setfactor", name, repr(factor)])


def plan_ban(change: Change, user: str, banned: bool, reason: str | None, jobs: str) -> None:
    if not condor_tools.runs_daemon("SCHEDD"):
        raise CondorError("a ban is set on an access point, and this host is not one")
    theirs = bans.owned_by(user)
    old_reason = bans.read().get(user, "")
    new_reason = (" ".join((reason or "").split()) or old_reason or DEFAULT_REASON) if banned else ""
    change.before |= {"banned": bool(old_reason), "reason": old_reason}
    change.after |= {"banned": banned, "reason": new_reason}
    standby = condor_tools.is_standby()
    # An interrupted call may have left the file and the schedd at odds.
    change.reconfigure = not standby and (old_reason != new_reason or not bans.schedd_agrees(user, new_reason))
    if banned and old_reason != new_reason:
        factories = condor_tools.run("condor_q", "-allusers", "-factory", "-constraint", theirs, "-af", "ClusterId")
        change.ban_file = bans.file_text(user, new_reason, [word for word in factories.split() if word.isdigit()])
    if standby:
        return
    if not banned:
        for record in condor_tools.user_records("-constraint", f"{theirs} && !Enabled"):
            change.before |= {"banned": True, "reason": old_reason or record.get("DisableReason", "")}
            change.commands.append(["condor_qusers", "-enable", record["User"]])
    if banned and jobs == "keep":
        return
    done, command, which = JOB_ACTIONS[jobs] if banned else RELEASE
    where = ["-constraint", f"{theirs} && {which}"]
    found = condor_tools.query("condor_q", "-allusers", "-json", "-attributes", "ClusterId,ProcId", *where)
    if found:
        change.jobs = [f"{ad['ClusterId']}.{ad['ProcId']}" for ad in found]
        change.after[f"jobs {done}"] = len(found)
        change.job_command = [*command, *where]


def plan(params: dict[str, Any]) -> tuple[str, Change]:
    domain = condor_tools.config_value("UID_DOMAIN") or ""
    try:
        user = accounting.identity(params["name"], domain)
    except ValueError as error:
        raise CondorError(f"name: {error}") from None
    if not params["banned"] and (params["reason"] or params["jobs"] != "keep"):
        raise CondorError("reason and jobs go with banned: true")
    change = Change()
    if params["priority_factor"] is not None:
        plan_priority(change, user, domain, params["priority_factor"])
    if params["banned"] is not None:
        plan_ban(change, user, params["banned"], params["reason"], params["jobs"])
    return user, change


def apply(module: AnsibleModule, user: str, change: Change) -> None:
    params = module.params
    if change.changes_anything and os.geteuid():
        raise CondorError("this change needs root; use `become: true`")
    if change.ban_file:
        with tempfile.NamedTemporaryFile("w", encoding="utf-8", dir=module.tmpdir, delete=False) as staged:
            staged.write(change.ban_file)
        module.atomic_move(staged.name, str(bans.path(user)))
        bans.path(user).chmod(0o644)
    elif params["banned"] is False:
        bans.path(user).unlink(missing_ok=True)
    if change.reconfigure:
        bans.reconfigure(user, change.after["reason"])
    said = [condor_tools.run(*command) for command in change.commands]
    # These tools report success when the daemon has refused them.
    if change.commands and plan(params)[1].commands:
        answer = " ".join(" ".join(said).split())
        raise CondorError(f"HTCondor did not take the change. It said: {answer}")
    if change.job_command:
        # The jobs may have ended in the meantime.
        condor_tools.run(*change.job_command, tolerate="Couldn't find")


def main() -> None:
    module = AnsibleModule(
        argument_spec={
            "name": {"type": "str", "required": True, "aliases": ["user"]},
            "priority_factor": {"type": "float"},
            "banned": {"type": "bool"},
            "reason": {"type": "str"},
            "jobs": {"type": "str", "default": "keep", "choices": ["keep", *JOB_ACTIONS]},
        },
        required_one_of=[("priority_factor", "banned")],
        supports_check_mode=True,
    )
    try:
        user, change = plan(module.params)
        if not module.check_mode:
            apply(module, user, change)
    except (CondorError, ConfigSyntaxError, OSError) as error:
        module.fail_json(msg=str(error))
    state = {key: change.after[key] for key in change.before}
    if "banned" in state:
        state["jobs"] = change.jobs
    diff = {"before": change.before, "after": change.after}
    module.exit_json(changed=change.changes_anything, user=user, diff=diff, **state)


if __name__ == "__main__":
    main()
