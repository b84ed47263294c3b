#!/usr/bin/python
# GNU General Public License v3.0+ (see https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: doctor
short_description: Check a live host against the plan, and name the cause and the remedy of each fault
version_added: 0.1.0
author: The Larkpool maintainers
description:
  - Looks at the host, and at the pool from the host, in one call. It changes nothing, and fails on a fault.
  - A host that can't be reached is a finding. A symptom is left out when the host that causes it is examined too.
  - The playbook C(larkpool.htcondor.doctor) and the command C(larkpool doctor) fold the same findings into one report.
attributes:
  check_mode: {description: Does the same., support: full}
  diff_mode: {description: There is no change to show., support: N/A}
options:
  timeout:
    description: Seconds that a daemon gets to answer, from 1 to 600. A host gets three times that, and 30 more.
    type: int
    default: 30
  step:
    description:
      - V(both) examines the host and returns its findings.
      - For one report on all hosts, run V(examine) on each, and then V(report) once in the same play.
    type: str
    choices: [both, examine, report]
    default: both
"""

EXAMPLES = r"""
- name: Stop at a host that has a fault
  larkpool.htcondor.doctor:
  become: true
"""

RETURN = r"""
findings:
  description: Faults first, and then warnings.
  returned: unless O(step=examine)
  type: list
  elements: dict
  contains:
    check: {description: "What was checked, such as V(token.expired).", type: str}
    severity: {description: V(fault) or V(warning)., type: str}
    hosts: {description: The hosts that have it., type: list, elements: str}
    cause: {description: What is wrong., type: str}
    remedy: {description: What to do., type: str}
ok:
  description: Whether no finding is a fault.
  returned: unless O(step=examine)
  type: bool
examined:
  description: The number of hosts that the findings cover.
  returned: unless O(step=examine)
  type: int
"""

import os
import time
from collections.abc import Callable

from ansible.module_utils.basic import AnsibleModule
from ansible_collections.larkpool.htcondor.plugins.module_utils.probes import (
    config,
    credentials,
    daemons,
    pool,
    queues,
    service,
    sockets,
)
from ansible_collections.larkpool.htcondor.plugins.module_utils.probes.survey import Survey


def examine(survey: Survey) -> None:
    probes: list[Callable[[Survey], object]] = [daemons.installed, credentials.certificates, queues.queues]
    if survey.questions["daemons"]:
        probes += [daemons.units, daemons.daemons]
    if survey.questions["knobs"]:
        survey.run(config.settings)
        probes += [config.files]
    if survey.knobs:
        survey.run(sockets.ports)  # before the other probes take some
        probes += [config.rivals, service.service, credentials.token, credentials.secrets]
        probes += [sockets.connections, pool.collectors, pool.address]
        probes += [credentials.trust] * (not survey.questions["rights"])
    survey.run(*probes)


def main() -> None:
    """The action plugin supplies the questions, from the plan, and judges the answers."""
    module = AnsibleModule(
        argument_spec={"questions": {"type": "dict", "required": True}, "timeout": {"type": "int", "default": 30}},
        supports_check_mode=True,
    )
    if os.geteuid():
        module.fail_json(msg="only root can examine a host: use `become: true`, or -b")
    started, survey = time.time(), Survey(module.params["questions"], module.params["timeout"])
    examine(survey)
    module.exit_json(changed=False, seen=survey.seen, errors=survey.errors, clock=[started, time.time()])


if __name__ == "__main__":
    main()
