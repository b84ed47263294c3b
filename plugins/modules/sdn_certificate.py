#!/usr/bin/python
# GNU General Public License v3.0+ (see https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: sdn_certificate
short_description: Check or install the certificate of one of a host's daemons
version_added: 0.1.0
author: The Larkpool maintainers
description:
  - Makes the daemon's key, which stays on the host, and asks for a certificate if there is none, if it has under 270
    days left, or if the authority or the host's addresses have changed. The role C(sdn_controller) calls it.
attributes:
  check_mode: {description: Reports that a certificate is needed and makes no key., support: full}
  diff_mode: {description: Shows why a certificate is needed., support: full}
options:
  kind:
    description: The daemon.
    type: str
    choices: [agent, switch, transfers]
    required: true
  name:
    description: The host's name in the inventory.
    type: str
    required: true
  authority:
    description: The authority's certificate. Empty if no controller could be asked.
    type: str
    default: ""
  certificate:
    description: What M(larkpool.htcondor.sdn_issuer) issued, to be installed.
    type: str
"""

EXAMPLES = r"""
- name: See whether the node agent needs a certificate
  larkpool.htcondor.sdn_certificate:
    kind: agent
    name: "{{ inventory_hostname }}"
"""

RETURN = r"""
request:
  description: The public key and the host's addresses.
  returned: when a certificate is needed and a controller can issue it
  type: dict
"""

from typing import Any

from ansible.module_utils.basic import AnsibleModule
from ansible_collections.larkpool.htcondor.plugins.module_utils import host_network
from ansible_collections.larkpool.htcondor.plugins.module_utils.certificates import CertificateError, Holder, Identity


def converge(module: AnsibleModule) -> dict[str, Any]:
    params, identity = module.params, Identity(module.params["kind"])
    if params["certificate"]:
        if not module.check_mode:
            identity.install(params["certificate"], params["authority"])
        return {"changed": True}
    # A switch claims no traffic, and a host in check mode may lack its packages.
    claims = params["kind"] != "switch" and module.get_bin_path("ip")
    holder = Holder(params["kind"], params["name"], frozenset(host_network.own_addresses() if claims else ()))
    if not (fault := identity.fault(holder, params["authority"])):
        return {"changed": False}
    diff = {"before": f"{fault}\n", "after": f"a certificate for {holder.kind} {holder.name}\n"}
    if module.check_mode:
        return {"changed": True, "diff": diff}
    if not params["authority"]:
        module.warn(f"{holder.name}: {fault}, and no controller can issue one. Run this again once one is up.")
        return {"changed": False}
    request = {"public_key": identity.public_key(), "addresses": sorted(holder.addresses)}
    return {"changed": True, "diff": diff, "request": request}


def main() -> None:
    module = AnsibleModule(
        argument_spec={
            "kind": {"type": "str", "choices": ["agent", "switch", "transfers"], "required": True},
            "name": {"type": "str", "required": True},
            "authority": {"type": "str", "default": ""},
            "certificate": {"type": "str"},
        },
        supports_check_mode=True,
    )
    try:
        module.exit_json(**converge(module))
    except (CertificateError, OSError) as error:
        module.fail_json(msg=str(error))


if __name__ == "__main__":
    main()
