#!/usr/bin/python
# GNU General Public License v3.0+ (see https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: condor_info
short_description: Query an HTCondor pool
version_added: 0.1.0
author: The Larkpool maintainers
description:
  - Returns slots, jobs, daemons, users, bans, priorities or knobs, through the host's own HTCondor tools.
attributes:
  check_mode: {description: This module changes nothing., support: full}
  diff_mode: {description: This module changes nothing., support: N/A}
options:
  query:
    description: What to return.
    type: str
    default: slots
    choices:
      slots: The pool's slots.
      jobs: The queue of this access point or, on any other host, of all access points.
      daemons: The daemons that the collector knows.
      users: The users that this access point knows, with their numbers of jobs.
      bans: The users that M(larkpool.htcondor.condor_user) has banned on this access point. It takes no constraint.
      priorities: The negotiator's record of each user and project, with priority, quota and usage.
      config: The values of the knobs in O(knobs).
  constraint:
    description:
      - A ClassAd expression. Only ads for which it is true are returned.
      - For O(query=users), HTCondor 23.9 cannot select by the numbers of jobs.
    type: str
  attributes:
    description: The attributes to return, or V(all). The default is a short list that suits O(query).
    type: list
    elements: str
  limit:
    description: The most ads to return. RV(truncated) says whether there were more.
    type: int
    default: 10000
  knobs:
    description: For O(query=config), the knobs to read.
    type: list
    elements: str
  daemon:
    description: For O(query=config), ask this running daemon of the host for its values, instead of reading the files.
    type: str
    choices: [master, collector, negotiator, schedd, startd]
"""

EXAMPLES = r"""
- name: Find the free cores on each node
  larkpool.htcondor.condor_info:
    constraint: PartitionableSlot && Cpus > 0
    attributes: [Machine, Cpus, Memory]

- name: See why jobs are held
  larkpool.htcondor.condor_info:
    query: jobs
    constraint: JobStatus == 5
    attributes: [ClusterId, ProcId, User, HoldReason]

- name: List each daemon with its version
  larkpool.htcondor.condor_info:
    query: daemons

- name: List the banned users of an access point
  larkpool.htcondor.condor_info:
    query: bans

- name: Compare each project's use with its quota
  larkpool.htcondor.condor_info:
    query: priorities
    constraint: IsAccountingGroup

- name: Ask the running startd for its policy
  larkpool.htcondor.condor_info:
    query: config
    knobs: [START, NUM_CPUS]
    daemon: startd
"""

RETURN = r"""
ads:
  description: One mapping for each ad, without the attributes that it lacks. An expression comes as its text.
  returned: unless O(query=config)
  type: list
  elements: dict
  sample: [{Machine: ep1, Cpus: 6, Memory: 14000}]
truncated:
  description: Whether more ads than O(limit) matched.
  returned: unless O(query=config)
  type: bool
config:
  description: Each knob's value as text, with macros expanded. It is null for a knob that has no value.
  returned: when O(query=config)
  type: dict
  sample: {START: "True", NUM_CPUS: "8"}
"""

import os
import re
import tempfile
from typing import Any

from ansible.module_utils.basic import AnsibleModule
from ansible_collections.larkpool.htcondor.plugins.module_utils import bans, classad_syntax, condor_tools
from ansible_collections.larkpool.htcondor.plugins.module_utils.condor_tools import Ad, CondorError
from ansible_collections.larkpool.htcondor.plugins.module_utils.config_syntax import ConfigSyntaxError, knob_name

USUAL_ATTRIBUTES = {
    "slots": "Name Machine SlotType State Activity Cpus Memory Disk GPUs Bandwidth RemoteUser JobId",
    "jobs": "ClusterId ProcId GlobalJobId User JobStatus LarkpoolProject RequestCpus RemoteHost HoldReason",
    "daemons": "MyType Name Machine MyAddress CondorVersion DaemonStartTime",
    "users": "User Enabled DisableReason NumJobs NumIdle NumRunning NumHeld",
    "bans": "User Reason",
    "priorities": "Name IsAccountingGroup Priority PriorityFactor EffectiveQuota WeightedResourcesUsed",
}
NOT_DAEMONS = '!stringListIMember(MyType, "Machine,Slot,Submitter,Accounting,Grid")'


def queue_of(schedd: Ad, options: list[str]) -> list[Ad]:
    """Ask by address: ``-global`` skips a schedd whose last ad showed no jobs, and ``-name`` needs a qualified name."""
    with tempfile.NamedTemporaryFile("w") as address:
        print(schedd["MyAddress"], schedd["CondorVersion"], sep="\n", file=address, flush=True)
        os.environ["_CONDOR_SCHEDD_ADDRESS_FILE"] = os.environ["_CONDOR_SCHEDD_SUPER_ADDRESS_FILE"] = address.name
        return condor_tools.query("condor_q", "-allusers", *options)


def find_ads(query: str, constraint: str | None, attributes: list[str], limit: int) -> list[Ad]:
    if query == "daemons":
        constraint = f"{NOT_DAEMONS} && ({constraint or 'true'}\n)"
    where = ["-constraint", constraint] if constraint else []
    if query == "priorities":
        return condor_tools.priorities(*where)
    if query in ("users", "bans") and not condor_tools.runs_daemon("SCHEDD"):
        raise CondorError(f"this host is not an access point, and only access points keep {query}")
    if query == "bans":
        if constraint:
            raise CondorError("query: bans takes no constraint")
        return [{"User": user, "Reason": reason} for user, reason in bans.read().items()]
    if query == "users":
        return condor_tools.user_records(*where)
    options = ["-json", "-limit", str(limit), *where, *(["-attributes", ",".join(attributes)] if attributes else [])]
    if query == "jobs" and condor_tools.runs_daemon("SCHEDD"):
        return condor_tools.query("condor_q", "-allusers", *options)
    if query == "jobs":
        schedds = condor_tools.query("condor_status", "-schedd", "-json", "-attributes", "MyAddress,CondorVersion")
        return [ad for schedd in schedds for ad in queue_of(schedd, options)]
    return condor_tools.query("condor_status", *(["-any"] if query == "daemons" else []), *options)


def read_ads(params: dict[str, Any]) -> dict[str, Any]:
    query, constraint, limit = params["query"], (params["constraint"] or "").strip(), params["limit"]
    attributes = " ".join(params["attributes"] or [USUAL_ATTRIBUTES[query]]).split()
    if params["knobs"] or params["daemon"]:
        raise CondorError("knobs and daemon go with query: config")
    if limit < 1:
        raise CondorError("limit must be at least 1")
    for name in attributes:
        if not re.fullmatch(r"[A-Za-z_]\w*", name, re.A):
            raise CondorError(f"attributes: {name!r} is not the name of an attribute")
    if constraint:
        try:
            classad_syntax.parse(constraint)
        except classad_syntax.ExpressionError as error:
            raise CondorError(f"constraint is not a ClassAd expression: {error}") from None
    as_typed = {name.lower(): name for name in attributes}
    everything = "all" in as_typed
    ads = find_ads(query, constraint, [] if everything else attributes, limit + 1)
    if not everything:
        ads = [{as_typed[name.lower()]: ad[name] for name in ad if name.lower() in as_typed} for ad in ads]
    return {"ads": ads[:limit], "truncated": len(ads) > limit}


def read_config(params: dict[str, Any]) -> dict[str, Any]:
    daemon = params["daemon"]
    if params["constraint"] or params["attributes"]:
        raise CondorError("constraint and attributes select ads; query: config takes knobs")
    if daemon and daemon != "master" and not condor_tools.runs_daemon(daemon.upper()):
        raise CondorError(f"this host runs no {daemon}")
    config = {}
    for name in params["knobs"]:
        try:
            config[name] = condor_tools.config_value(knob_name(name), daemon)
        except ConfigSyntaxError as error:
            raise CondorError(f"knobs: {name!r}: {error}") from None
    return {"config": config}


def main() -> None:
    module = AnsibleModule(
        argument_spec={
            "query": {"type": "str", "default": "slots", "choices": [*USUAL_ATTRIBUTES, "config"]},
            "constraint": {"type": "str"},
            "attributes": {"type": "list", "elements": "str"},
            "limit": {"type": "int", "default": 10000},
            "knobs": {"type": "list", "elements": "str"},
            "daemon": {"type": "str", "choices": ["master", "collector", "negotiator", "schedd", "startd"]},
        },
        required_if=[("query", "config", ["knobs"])],
        supports_check_mode=True,
    )
    try:
        result = (read_config if module.params["query"] == "config" else read_ads)(module.params)
    except CondorError as error:
        module.fail_json(msg=str(error))
    module.exit_json(changed=False, **result)


if __name__ == "__main__":
    main()
