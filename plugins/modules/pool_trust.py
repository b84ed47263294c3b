#!/usr/bin/python
from __future__ import annotations

DOCUMENTATION = r"""
module: pool_trust
short_description: Give a manager or an access point a change of the pool's keys or revocations
author: The Larkpool maintainers
description:
  - A step of the role C(pool_keys). Its action plugin fills in every option from M(larkpool.htcondor.pool_decision).
  - It merges the change into what the host has, and returns once the running collector enforces it.
attributes:
  check_mode: {description: Reports what would change., support: full}
  diff_mode: {description: Names what changes. Secrets are never shown., support: full}
options:
  trust: {description: "The record, in JSON. An access point's has no keys.", type: str, required: true}
  issuer: {description: The pool's name., type: str, required: true}
  end_sessions: {description: Whether to restart the collectors., type: bool, default: false}
  evict: {description: The machines from which to call this schedd's jobs back., type: list, elements: str, default: []}
"""

EXAMPLES = r"""
- name: Tell the managers and access points
  larkpool.htcondor.pool_trust:
  delegate_to: "{{ item }}"
  loop: "{{ __pool_keys_decision.holders }}"
"""

RETURN = ""

from typing import Any

from ansible.module_utils.basic import AnsibleModule
from ansible_collections.larkpool.htcondor.plugins.module_utils import trust_enforcement, trust_store
from ansible_collections.larkpool.htcondor.plugins.module_utils.condor_pending import lock_host
from ansible_collections.larkpool.htcondor.plugins.module_utils.condor_service import Service
from ansible_collections.larkpool.htcondor.plugins.module_utils.condor_tools import CondorError
from ansible_collections.larkpool.htcondor.plugins.module_utils.trust import Trust
from ansible_collections.larkpool.htcondor.plugins.module_utils.trust_store import Changes


def apply(params: dict[str, Any], changes: Changes) -> None:
    lock_host()
    given, service = Trust.loads(params["trust"]), Service()
    trust = (trust_store.load() if given.keys else trust_store.ledger()).merged(given)
    trust_store.save_ledger(trust, changes)
    if given.keys:
        trust_store.save_keys(trust, params["issuer"], changes)
    if params["end_sessions"] and trust_enforcement.collectors(service) and changes.note("restart the collectors"):
        trust_enforcement.end_sessions(service)
    if not changes.check_mode:
        trust_enforcement.reconfigure(service)
        if given.keys and trust.barred_machines() and trust_enforcement.withdraw(trust.barred_machines()):
            changes.note("withdraw the ads of revoked hosts")
    if params["evict"] and "schedd" in service.daemons():
        jobs = trust_enforcement.evict(params["evict"], changes.check_mode)
        if jobs:
            changes.note(f"send {jobs} job(s) back to the queue")


def main() -> None:
    module = AnsibleModule(
        argument_spec={
            "trust": {"type": "str", "required": True, "no_log": True},
            "issuer": {"type": "str", "required": True},
            "end_sessions": {"type": "bool", "default": False},
            "evict": {"type": "list", "elements": "str", "default": []},
        },
        supports_check_mode=True,
    )
    changes = Changes(module.check_mode)
    try:
        apply(module.params, changes)
    except (CondorError, OSError) as error:
        module.fail_json(msg=str(error))
    module.exit_json(**changes.result())


if __name__ == "__main__":
    main()
