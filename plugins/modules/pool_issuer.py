#!/usr/bin/python
from __future__ import annotations

DOCUMENTATION = r"""
module: pool_issuer
short_description: Have a central manager sign a host's token, or hand its key to another central manager
author: The Larkpool maintainers
description:
  - A step of the role C(pool). It changes nothing, and returns a secret, so its task needs C(no_log).
attributes:
  check_mode: {description: Does the same., support: full}
  diff_mode: {description: Has nothing to show., support: none}
options:
  needs: {description: What to return., type: str, choices: [token, key], required: true}
  claims: {description: The claims of the token., type: dict}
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
  description: The token, or the key file in Base64. Empty if this host has no key.
  type: str
  returned: success
"""

import base64

from ansible.module_utils.basic import AnsibleModule
from ansible_collections.larkpool.htcondor.plugins.module_utils.idtokens import KEY_DIR, POOL_KEY, mint


def main() -> None:
    module = AnsibleModule(
        argument_spec={
            "needs": {"type": "str", "choices": ["token", "key"], "required": True},
            "claims": {"type": "dict"},
        },
        required_if=[("needs", "token", ["claims"])],
        supports_check_mode=True,
    )
    try:
        key = (KEY_DIR / POOL_KEY).read_bytes()
    except FileNotFoundError:
        key = b""
    except OSError as error:
        module.fail_json(msg=str(error))
    if key and module.params["needs"] == "token":
        module.exit_json(secret=mint(key, module.params["claims"]))
    module.exit_json(secret=base64.b64encode(key).decode())


if __name__ == "__main__":
    main()
