#!/usr/bin/python
from __future__ import annotations

DOCUMENTATION = r"""
module: pool_issuer
short_description: Have a central manager sign a host's token, or hand over its keys and revocations
author: The Larkpool maintainers
description:
  - A step of the roles C(pool) and C(pool_keys). It changes nothing, and returns a secret, so its task needs C(no_log).
attributes:
  check_mode: {description: Does the same., support: full}
  diff_mode: {description: Has nothing to show., support: none}
options:
  needs:
    description: What to return. V(ledger) is V(key) less the keys themselves, and an access point has it too.
    type: str
    choices: [token, key, ledger]
    required: true
  claims: {description: The claims of the token., type: dict}
  lifetime: {description: Seconds until the token lapses. V(0) is never., type: int, default: 0}
  machines: {description: Whether to list the machines in this manager's collector too., type: bool, default: false}
"""

EXAMPLES = r"""
- name: Sign a token that can only read
  larkpool.htcondor.pool_issuer:
    needs: token
    claims: {iss: example.org, sub: monitor@example.org, scope: "condor:/READ"}
  register: issued
  no_log: true
"""

RETURN = r"""
secret:
  description: The text of a token file, which is empty if this host has no key, or else the record in JSON.
  type: str
  returned: unless the token is refused
revoked:
  description: Why the token is refused.
  type: str
  returned: when the host is revoked
generation:
  description: Of the newest key. It is less on a manager that has missed a rotation.
  type: int
  returned: with a token
ledger:
  description: The record less the keys, in JSON, for an access point to keep.
  type: str
  returned: with a token
machines:
  description: The addresses of each machine.
  type: dict
  returned: when asked for
"""

from typing import Any

from ansible.module_utils.basic import AnsibleModule
from ansible_collections.larkpool.htcondor.plugins.module_utils import trust_enforcement, trust_store
from ansible_collections.larkpool.htcondor.plugins.module_utils.condor_tools import CondorError


def answer(params: dict[str, Any]) -> dict[str, Any]:
    if params["needs"] == "ledger":
        return {"secret": trust_store.ledger().dumps()}
    trust = trust_store.load()
    if params["needs"] == "key":
        return {"secret": trust.dumps(), "machines": trust_enforcement.machines() if params["machines"] else {}}
    try:
        tokens = trust.tokens(params["claims"], params["lifetime"])
    except CondorError as error:
        return {"revoked": str(error)}
    generation = max(trust.generations.values(), default=0)
    return {"secret": tokens, "generation": generation, "ledger": trust.public().dumps()}


def main() -> None:
    module = AnsibleModule(
        argument_spec={
            "needs": {"type": "str", "choices": ["token", "key", "ledger"], "required": True},
            "claims": {"type": "dict"},
            "lifetime": {"type": "int", "default": 0},
            "machines": {"type": "bool", "default": False},
        },
        required_if=[("needs", "token", ["claims"])],
        supports_check_mode=True,
    )
    try:
        module.exit_json(**answer(module.params))
    except (CondorError, OSError) as error:
        module.fail_json(msg=str(error))


if __name__ == "__main__":
    main()
