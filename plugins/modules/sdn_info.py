#!/usr/bin/python
# GNU General Public License v3.0+ (see https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: sdn_info
short_description: Show who uses the WAN link, and which queue or rule a job's traffic meets
version_added: 0.1.0
author: The Larkpool maintainers
description:
  - On a controller, active or standing by, it answers for the whole site.
  - On an execute point it gives that node's rules and jobs, with no queues or rates. That needs no controller.
attributes:
  check_mode: {description: Does the same., support: full}
  diff_mode: {description: There is no change to show., support: N/A}
options:
  job:
    description:
      - Only this job, as V(12.0), V(12) for a whole cluster, or V(SCHEDD#12.0). Quote it in YAML.
    type: raw
  user:
    description: Only this user's jobs and transfers.
    type: str
  project:
    description: Only this project's jobs and transfers.
    type: str
  destination:
    description: An address or host name. Each job, up to 20, gets a C(verdict) on its traffic to there.
    type: str
  port:
    description: The destination's port.
    type: int
  protocol:
    description: The destination's protocol.
    type: str
    choices: [tcp, udp]
    default: tcp
  interval:
    description: Seconds over which rates are measured, up to 60. With V(0) there are none.
    type: float
    default: 1
  limit:
    description: How many jobs, and how many transfers, are listed. The fastest come first.
    type: int
    default: 100
seealso:
  - module: larkpool.htcondor.wan_queue
  - module: larkpool.htcondor.network_policy
"""

EXAMPLES = r"""
- name: See who fills the link
  larkpool.htcondor.sdn_info:

- name: Ask why a job can't reach a server
  larkpool.htcondor.sdn_info:
    job: "12.0"
    destination: 192.0.2.7
    port: 1094
"""

RETURN = r"""
controller:
  description: The active controller. On an execute point, the one that it reports to, if any.
  returned: success
  type: str
jobs:
  description:
    - Each has C(job), C(host), C(user), C(project), the C(rules) that bind it and, unless behind NAT, C(addresses).
    - C(queue) and C(why) say where its WAN traffic goes. C(rate_in) and C(rate_out), in Mbit/s, are all its traffic.
    - With O(destination), C(verdict) has C(allowed) and C(why).
  returned: success
  type: list
  elements: dict
transfers:
  description:
    - Each has C(service), C(path), C(direction) and C(connections), and the rest as a job has.
    - Its rates count no headers.
  returned: on a controller
  type: list
  elements: dict
job_count:
  description: How many jobs match, whatever O(limit) is.
  returned: on a controller
  type: int
transfer_count:
  description: How many transfers match, whatever O(limit) is.
  returned: on a controller
  type: int
queues:
  description: Each one's guaranteed C(rate), its C(max_rate), C(rate_in), C(rate_out) and dropped packets.
  returned: on a controller
  type: list
  elements: dict
switches:
  description: Whether each is C(in_step), its number of C(flows), and those that it has C(refused) or has no room for.
  returned: on a controller
  type: list
  elements: dict
hosts_reporting:
  description: How many daemons report to the controller.
  returned: on a controller
  type: int
hosts_silent:
  description: The daemons that don't, as C(KIND:HOST).
  returned: on a controller
  type: list
  elements: str
rules:
  description: The rules in force on this node, each with its C(source).
  returned: on an execute point
  type: list
  elements: dict
"""

import os
import socket
from typing import Any

from ansible.module_utils.basic import AnsibleModule
from ansible_collections.larkpool.htcondor.plugins.module_utils.daemons import (
    AGENT,
    CONTROLLER,
    DaemonDownError,
    DaemonError,
)
from ansible_collections.larkpool.htcondor.plugins.module_utils.job_queues import job_option
from ansible_collections.larkpool.htcondor.plugins.module_utils.network_rules import PROTOCOLS

_LONGEST_INTERVAL = 60
_MOST_ROWS = 100_000


def destination(params: dict[str, Any]) -> dict[str, Any] | None:
    if not params["destination"]:
        return None
    if params["port"] is not None and not 0 < params["port"] < 65536:
        raise ValueError(f"port is {params['port']}: give one from 1 to 65535")
    try:
        found = socket.getaddrinfo(params["destination"].strip().strip("[]"), None)
    except socket.gaierror as error:
        raise ValueError(
            f"destination {params['destination']!r} is no address, nor a name that this host knows"
        ) from error
    return {"address": found[0][4][0], "port": params["port"], "protocol": params["protocol"]}


def ask(params: dict[str, Any]) -> dict[str, Any]:
    if not (0 <= params["interval"] <= _LONGEST_INTERVAL and 0 <= params["limit"] <= _MOST_ROWS):
        raise ValueError(f"interval runs from 0 to {_LONGEST_INTERVAL}, and limit from 0 to {_MOST_ROWS}")
    question = {
        "job": "" if params["job"] is None else job_option(params["job"]),
        "user": params["user"] or "",
        "project": (params["project"] or "").strip(),
        "destination": destination(params),
    }
    is_controller, is_node = (os.path.exists(daemon.marker_file) for daemon in (CONTROLLER, AGENT))
    if not (is_controller or is_node):
        raise ValueError("this host has neither a controller nor job networking: ask one of sdn_controllers")
    if is_controller:
        try:
            return CONTROLLER.ask("info", interval=params["interval"], limit=params["limit"], **question)
        except DaemonDownError:
            if not is_node:
                raise
    return AGENT.ask("policy", **question)


def main() -> None:
    module = AnsibleModule(
        argument_spec={
            "job": {"type": "raw"},
            "user": {"type": "str"},
            "project": {"type": "str"},
            "destination": {"type": "str"},
            "port": {"type": "int"},
            "protocol": {"type": "str", "choices": PROTOCOLS, "default": "tcp"},
            "interval": {"type": "float", "default": 1},
            "limit": {"type": "int", "default": 100},
        },
        required_by={"port": "destination"},
        supports_check_mode=True,
    )
    try:
        module.exit_json(changed=False, **ask(module.params))
    except (DaemonError, ValueError) as error:
        module.fail_json(msg=str(error))


if __name__ == "__main__":
    main()
