#!/usr/bin/python
# GNU General Public License v3.0+ (see https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: job_queue
short_description: Change a running job's rate
version_added: 0.1.0
author: The Larkpool maintainers
description:
  - Creates, changes or removes the cap on a job's Open vSwitch queues, in both directions, without breaking a
    connection. The change lasts until the job leaves the node, and survives a restart of the agent or of OVS.
  - A job is guaranteed its rate only as far as its slot holds Bandwidth, so no other job loses its guarantee.
attributes:
  check_mode: {description: Reports what would change without changing it., support: full}
  diff_mode: {description: Shows each job's rate before and after., support: full}
options:
  job:
    description:
      - V(12.0), V(12) for every job of that cluster, or V(SCHEDD#12.0) where two access points use one id.
      - Quote it in YAML.
    type: raw
    required: true
  state:
    description:
      - V(present) caps the job at O(rate).
      - V(absent) removes its cap and guarantee. It then shares what is left with the jobs that asked for nothing.
      - V(requested) puts back what the job asked for.
    type: str
    choices: [present, absent, requested]
    default: present
  rate:
    description: Mbit/s, or with a unit, as in V(500kbit) or V(2Gbit). At least 0.1 Mbit/s.
    type: raw
  missing_ok:
    description: Succeed on a node that doesn't run the job, so that one call can go to every execute point.
    type: bool
    default: false
seealso:
  - module: larkpool.htcondor.job_queue_info
"""

EXAMPLES = r"""
- name: Slow a job down, wherever it runs
  larkpool.htcondor.job_queue:
    job: "12.0"
    rate: 5
    missing_ok: true

- name: Give it back what it asked for
  larkpool.htcondor.job_queue:
    job: "12.0"
    state: requested
"""

RETURN = r"""
jobs:
  description: The jobs that matched, as M(larkpool.htcondor.job_queue_info) describes them.
  returned: success
  type: list
  elements: dict
"""

from typing import Any

from ansible.module_utils.basic import AnsibleModule
from ansible_collections.larkpool.htcondor.plugins.module_utils.daemons import AGENT, DaemonError
from ansible_collections.larkpool.htcondor.plugins.module_utils.job_queues import MIN_LIMIT, job_option, matching
from ansible_collections.larkpool.htcondor.plugins.module_utils.rates import parse_rate, to_mbit


def wanted_rate(params: dict[str, Any]) -> int:
    if params["state"] != "present":
        if params["rate"] is not None:
            raise ValueError(f"rate has no meaning with state={params['state']}")
        return 0
    rate = parse_rate(params["rate"])
    if rate < MIN_LIMIT:
        raise ValueError(f"rate must be at least {to_mbit(MIN_LIMIT)} Mbit/s; state=absent removes the cap")
    return rate


def select(params: dict[str, Any]) -> list[dict[str, Any]]:
    name, running = job_option(params["job"]), AGENT.ask("jobs")["jobs"]
    jobs = matching(running, name)
    if not jobs and not params["missing_ok"]:
        here = ", ".join(job["job"] for job in running[:20]) or "none"
        raise ValueError(f"job {name} is not running on this node (jobs here: {here}); missing_ok=true passes over it")
    schedds = sorted({job["global_job_id"].partition("#")[0] for job in jobs})
    if len(schedds) > 1:
        raise ValueError(f"{name} names jobs from {' and '.join(schedds)}: write {schedds[0]}#{jobs[0]['job']}")
    return jobs


def main() -> None:
    module = AnsibleModule(
        argument_spec={
            "job": {"type": "raw", "required": True},
            "state": {"type": "str", "choices": ["present", "absent", "requested"], "default": "present"},
            "rate": {"type": "raw"},
            "missing_ok": {"type": "bool", "default": False},
        },
        required_if=[("state", "present", ["rate"])],
        supports_check_mode=True,
    )
    before, after, jobs = {}, {}, []
    try:
        given = wanted_rate(module.params)
        for job in select(module.params):
            rate = parse_rate(job["requested"]) if module.params["state"] == "requested" else given
            before[job["job"]], after[job["job"]] = {"rate": job["rate"]}, {"rate": to_mbit(rate) or None}
            if before[job["job"]] == after[job["job"]]:
                jobs.append(job)
            else:
                jobs.append(
                    AGENT.ask(
                        "limit", queue=job["queue"], pid=job["starter_pid"], rate=rate, apply=not module.check_mode
                    )
                )
    except (DaemonError, ValueError) as error:
        module.fail_json(msg=str(error))
    module.exit_json(changed=before != after, jobs=jobs, diff={"before": before, "after": after})


if __name__ == "__main__":
    main()
