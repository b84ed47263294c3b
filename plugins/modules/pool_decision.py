#!/usr/bin/python
from __future__ import annotations

DOCUMENTATION = r"""
module: pool_decision
short_description: Decide how the pool's keys, revocations and invitations change
author: The Larkpool maintainers
description:
  - A step of the role C(pool_keys). It runs on the control node, with what the managers have answered.
  - Its result holds the pool's keys, so its task needs C(no_log).
attributes:
  check_mode: {description: Writes no invitation., support: full}
  diff_mode: {description: Has nothing to show., support: none}
options:
  operation:
    description: What to decide.
    type: str
    required: true
    choices:
      [renew_tokens, begin_rotation, end_rotation, revoke_host, admit_host, invite_guest, invite_access_point,
       write_invitation]
"""

EXAMPLES = r"""
- name: Decide on the new key
  larkpool.htcondor.pool_decision:
    operation: begin_rotation
  register: __pool_keys_decision
  no_log: true
"""

RETURN = r"""
trust: {description: "The new record, in JSON.", type: str, returned: success}
holders: {description: The hosts to give it to., type: list, elements: str, returned: success}
report: {description: What to tell the admin., type: str, returned: success}
"""
