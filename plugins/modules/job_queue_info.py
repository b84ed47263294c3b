#!/usr/bin/python
# GNU General Public License v3.0+ (see https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: job_queue_info
short_description: Show who uses a node's link
version_added: 0.1.0
author: The Larkpool maintainers
description:
  - Lists the jobs on an execute point with their addresses, limits and traffic, the busiest first.
attributes:
  check_mode: {description: This module changes nothing., support: full}
  diff_mode: {description: This module changes nothing., support: N/A}
options:
  job:
    description: Only this job or cluster, as for M(larkpool.htcondor.job_queue).
    type: raw
  user:
    description: Only this user's jobs, with or without the domain.
    type: str
  interval:
    description: For how many seconds to measure the present rates, up to 60. V(0) answers at once, without them.
    type: float
    default: 1
"""

EXAMPLES = r"""
- name: See who fills the link
  larkpool.htcondor.job_queue_info:

- name: Look at one user's jobs over five seconds
  larkpool.htcondor.job_queue_info:
    user: alice
    interval: 5
"""

RETURN = r"""
bandwidth:
  description: What jobs can reserve on this node, in Mbit/s.
  returned: success
  type: int
problem:
  description: Why the node takes no new jobs. Empty when it is healthy.
  returned: success
  type: str
jobs:
  description: One entry a job. Rates are in Mbit/s, and count packet headers.
  returned: success
  type: list
  elements: dict
  contains:
    job: {description: CLUSTER.PROC., type: str}
    global_job_id: {description: The job's GlobalJobId., type: str}
    user: {description: "The user who holds the claim, with the domain.", type: str}
    slot: {description: The slot's name., type: str}
    starter_pid: {description: The process id of the job's starter., type: int}
    namespace: {description: "The name for C(ip netns exec), and of the job's port on the bridge.", type: str}
    addresses: {description: The job's addresses., type: list, elements: str}
    queue: {description: The number of its queues on C(lark-in) and C(lark-out)., type: int}
    requested: {description: What the job asked for., type: float}
    rate: {description: The cap in force. Null when there is none., type: float}
    guaranteed: {description: What no other job can take from it., type: float}
    bytes_in: {description: Bytes received since it started., type: int}
    bytes_out: {description: Bytes sent since it started., type: int}
    rate_in: {description: "The rate at which it received, unless O(interval=0).", type: float}
    rate_out: {description: "The rate at which it sent, unless O(interval=0).", type: float}
"""

import time
from typing import Any

from ansible.module_utils.basic import AnsibleModule
from ansible_collections.larkpool.htcondor.plugins.module_utils.daemons import AGENT, DaemonError
from ansible_collections.larkpool.htcondor.plugins.module_utils.job_queues import job_option, matching
from ansible_collections.larkpool.htcondor.plugins.module_utils.rates import MBIT

_LONGEST_INTERVAL = 60


def measure(interval: float) -> dict[str, Any]:
    report = first = AGENT.ask("jobs")
    if interval and first["jobs"]:
        time.sleep(interval)
        report = AGENT.ask("jobs")
        earlier = {job["starter_pid"]: job for job in first["jobs"]}
        for job in report["jobs"]:
            for way in ("in", "out"):
                moved = job[f"bytes_{way}"] - earlier.get(job["starter_pid"], {}).get(f"bytes_{way}", 0)
                job[f"rate_{way}"] = round(moved * 8 / MBIT / (report["time"] - first["time"]), 3)
    report["jobs"].sort(key=lambda job: (-job.get("rate_in", 0) - job.get("rate_out", 0), job["queue"]))
    return report


def main() -> None:
    module = AnsibleModule(
        argument_spec={"job": {"type": "raw"}, "user": {"type": "str"}, "interval": {"type": "float", "default": 1}},
        supports_check_mode=True,
    )
    wanted, user, interval = (module.params[name] for name in ("job", "user", "interval"))
    if not 0 <= interval <= _LONGEST_INTERVAL:
        module.fail_json(msg=f"interval must be from 0 to {_LONGEST_INTERVAL} seconds")
    try:
        report = measure(interval)
        jobs = report["jobs"] if wanted is None else matching(report["jobs"], job_option(wanted))
    except (DaemonError, ValueError) as error:
        module.fail_json(msg=str(error))
    if user:
        jobs = [job for job in jobs if user in (job["user"], job["user"].rpartition("@")[0])]
    module.exit_json(changed=False, bandwidth=report["bandwidth"], problem=report["problem"], jobs=jobs)


if __name__ == "__main__":
    main()
