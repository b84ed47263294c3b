#!/usr/bin/python
# GNU General Public License v3.0+ (see https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: sdn_authority
short_description: Set up the certificate authority on a controller
version_added: 0.1.0
author: The Larkpool maintainers
description:
  - Installs the authority's key, and issues the certificates of this controller and of the hardware switches.
  - A key that is in place is never replaced, and a new one is made only when every controller is known to have none.
  - The role C(sdn_controller) calls it.
attributes:
  check_mode: {description: Reports what would change without changing it., support: full}
  diff_mode: {description: Names what is made. No key is shown., support: full}
options:
  name:
    description: This controller's name in the inventory.
    type: str
    required: true
  key:
    description: The key from the inventory.
    type: str
  peer_keys:
    description: The keys that the other controllers have.
    type: list
    elements: str
    default: []
  unreachable:
    description: The controllers that could not be asked.
    type: list
    elements: str
    default: []
  may_create:
    description: Whether this is the controller that makes the key.
    type: bool
    default: false
  last_round:
    description: Whether to fail if there is still no key to install.
    type: bool
    default: true
  hardware:
    description: The names of the hardware switches. Each gets C(/etc/larkpool/tls/switch-NAME).
    type: list
    elements: str
    default: []
"""

EXAMPLES = r"""
- name: Set up the authority of a site with one controller
  larkpool.htcondor.sdn_authority:
    name: "{{ inventory_hostname }}"
    may_create: true
"""

RETURN = r"""
made:
  description: What was made, or would be.
  returned: success
  type: list
  elements: str
"""

from typing import Any
from urllib.parse import quote

from ansible.module_utils.basic import AnsibleModule
from ansible_collections.larkpool.htcondor.plugins.module_utils import certificates
from ansible_collections.larkpool.htcondor.plugins.module_utils.certificates import (
    Authority,
    CertificateError,
    Holder,
    Identity,
)
from ansible_collections.larkpool.htcondor.plugins.module_utils.daemons import CONTROLLER, SWITCH


def chosen_key(params: dict[str, Any], authority: Authority) -> str | None:
    keys = {"this host's": authority.key.read_text() if authority.key.exists() else None}
    keys |= {"sdn_controller_ca_key": params["key"]}
    keys |= {f"another controller's{' ' * number}": key for number, key in enumerate(params["peer_keys"])}
    by_public_key: dict[str, tuple[str, str]] = {}
    for owner, key in keys.items():
        if key:
            try:
                by_public_key.setdefault(certificates.public_key_of(key), (owner.strip(), key))
            except CertificateError as error:
                raise CertificateError(
                    f"the authority's key ({owner.strip()}) is damaged or has a passphrase"
                ) from error
    if len(by_public_key) > 1:
        owners = " and ".join(owner for owner, _ in by_public_key.values())
        raise CertificateError(
            f"the authority has two keys: {owners}. Remove {authority.key.parent} on each controller that has the"
            " wrong one; the next run then gives every host a new certificate"
        )
    if by_public_key:
        return next(iter(by_public_key.values()))[1]
    if params["unreachable"]:
        raise CertificateError(f"this controller has no authority's key, and {params['unreachable'][0]} can't be asked")
    return certificates.new_key() if params["may_create"] else None


def converge(module: AnsibleModule) -> list[str]:
    params, authority, made = module.params, Authority(), []
    if module.check_mode and not module.get_bin_path("openssl"):
        return ["the authority"]
    if not (key := chosen_key(params, authority)):
        if params["last_round"] and not module.check_mode:
            raise CertificateError("the site has no certificate authority yet: converge the first controller")
        return ["the authority"] * module.check_mode
    if not (authority.key.exists() and authority.certificate.exists()):
        made.append("the authority")
        if module.check_mode:
            return made
        authority.install(key)
    wanted = [(Identity(CONTROLLER.name), Holder(CONTROLLER.name, params["name"]), certificates.DAYS)]
    for name in params["hardware"]:
        identity = Identity(f"{SWITCH.name}-{quote(name, safe='')}")
        wanted.append((identity, Holder(SWITCH.name, name), certificates.HARDWARE_DAYS))
    for identity, holder, days in wanted:
        if fault := identity.fault(holder, authority.certificate.read_text()):
            made.append(f"{identity.certificate}, as {fault}")
            if not module.check_mode:
                identity.renew_here(holder, authority, days)
    return made


def main() -> None:
    names = {"type": "list", "elements": "str", "default": []}
    module = AnsibleModule(
        argument_spec={
            "name": {"type": "str", "required": True},
            "key": {"type": "str", "no_log": True},
            "peer_keys": {**names, "no_log": True},
            "unreachable": names,
            "may_create": {"type": "bool", "default": False},
            "last_round": {"type": "bool", "default": True},
            "hardware": names,
        },
        supports_check_mode=True,
    )
    try:
        made = converge(module)
    except (CertificateError, OSError) as error:
        module.fail_json(msg=str(error))
    module.exit_json(changed=bool(made), made=made, diff={"before": "", "after": "".join(f"{m}\n" for m in made)})


if __name__ == "__main__":
    main()
