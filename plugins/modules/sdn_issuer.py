#!/usr/bin/python
# GNU General Public License v3.0+ (see https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: sdn_issuer
short_description: Have a controller issue a certificate, or show its authority
version_added: 0.1.0
author: The Larkpool maintainers
description: Runs on a controller, and changes nothing there. The role C(sdn_controller) calls it.
attributes:
  check_mode: {description: Does the same., support: full}
  diff_mode: {description: There is no change to show., support: N/A}
options:
  request:
    description: What M(larkpool.htcondor.sdn_certificate) returned on the host that needs a certificate.
    type: dict
  kind:
    description: The daemon that it is for.
    type: str
    choices: [agent, switch, transfers]
  name:
    description: The host's name in the inventory.
    type: str
  give_key:
    description: Return the authority's private key, for another controller. Set C(no_log) on the task.
    type: bool
    default: false
"""

EXAMPLES = r"""
- name: Get the authority's certificate
  larkpool.htcondor.sdn_issuer:
"""

RETURN = r"""
authority:
  description: The authority's certificate. Empty if this host has none.
  returned: success
  type: str
certificate:
  description: The new certificate.
  returned: with O(request)
  type: str
key:
  description: The authority's private key. Empty if this host has none.
  returned: with O(give_key=true)
  type: str
"""

from ansible.module_utils.basic import AnsibleModule
from ansible_collections.larkpool.htcondor.plugins.module_utils.certificates import Authority, CertificateError, Holder


def main() -> None:
    module = AnsibleModule(
        argument_spec={
            "request": {"type": "dict"},
            "kind": {"type": "str", "choices": ["agent", "switch", "transfers"]},
            "name": {"type": "str"},
            "give_key": {"type": "bool", "default": False, "no_log": False},
        },
        required_together=[("request", "kind", "name")],
        supports_check_mode=True,
    )
    authority, params = Authority(), module.params
    try:
        result = {"authority": authority.certificate.read_text() if authority.certificate.exists() else ""}
        if params["give_key"]:
            result["key"] = authority.key.read_text() if authority.key.exists() else ""
        if request := params["request"]:
            holder = Holder(params["kind"], params["name"], frozenset(request["addresses"]))
            result["certificate"] = authority.issue(holder, request["public_key"])
    except (CertificateError, OSError, ValueError, KeyError) as error:
        module.fail_json(msg=f"no certificate was issued: {error}")
    module.exit_json(changed=False, **result)


if __name__ == "__main__":
    main()
