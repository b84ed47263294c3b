#!/usr/bin/python
# GNU General Public License v3.0+ (see https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: compare_rules
short_description: Warn of an operator's rule that only some nodes have
version_added: 0.1.0
author: The Larkpool maintainers
description:
  - A node that was down or is new lacks the rules that M(larkpool.htcondor.network_policy) gave to the others.
  - The role C(job_network) calls this once, on the control node, with what its agents have answered.
attributes:
  check_mode: {description: Does the same., support: full}
  diff_mode: {description: There is no change to show., support: N/A}
"""

EXAMPLES = r"""
- name: Compare the nodes' live rules
  larkpool.htcondor.compare_rules:
  run_once: true
"""

RETURN = ""
