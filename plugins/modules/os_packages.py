#!/usr/bin/python
from __future__ import annotations

DOCUMENTATION = r"""
module: os_packages
short_description: Install missing packages with apt or dnf, without facts
author: The Larkpool maintainers
description:
  - Installs those of the packages that the host lacks, in one round trip. It asks for no upgrade of the others.
attributes:
  check_mode: {description: Reports the packages that are missing., support: full}
  diff_mode: {description: Lists the packages that are installed., support: full}
options:
  apt:
    description: The packages for Debian and Ubuntu.
    type: list
    elements: str
    default: []
  dnf:
    description: The packages for Enterprise Linux.
    type: list
    elements: str
    default: []
  by_release:
    description: Lists that replace the others on one release, by C(ID-VERSION_ID) of C(/etc/os-release).
    type: dict
    default: {}
"""

EXAMPLES = r"""
- name: Install a Python that can make virtual environments
  larkpool.htcondor.os_packages:
    apt: [python3-venv]
    dnf: [python3.11]
    by_release:
      ubuntu-22.04: [python3.11-venv]
"""

RETURN = r"""
installed:
  description: The packages that were missing.
  type: list
  elements: str
  returned: success
"""

from ansible.module_utils.basic import AnsibleModule
from ansible_collections.larkpool.htcondor.plugins.module_utils.packages import (
    PackageError,
    os_release,
    package_manager,
)


def main() -> None:
    names = {"type": "list", "elements": "str", "default": []}
    module = AnsibleModule(
        argument_spec={"apt": names, "dnf": names, "by_release": {"type": "dict", "default": {}}},
        supports_check_mode=True,
    )
    try:
        manager, release = package_manager(), os_release()
        wanted = module.params["by_release"].get(f"{release.get('ID')}-{release.get('VERSION_ID')}")
        wanted = module.params[manager.name] if wanted is None else wanted
        present = manager.installed(wanted) if wanted else {}
        missing = [name for name in wanted if name not in present]
        if missing and not module.check_mode:
            manager.refresh()
            manager.install(missing)
    except PackageError as error:
        module.fail_json(msg=str(error))
    diff = {"before": "", "after": "".join(f"package {name}\n" for name in missing)}
    module.exit_json(changed=bool(missing), installed=missing, diff=diff)


if __name__ == "__main__":
    main()
