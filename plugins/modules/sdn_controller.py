#!/usr/bin/python
# GNU General Public License v3.0+ (see https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: sdn_controller
short_description: Configure and run the OpenFlow controller
version_added: 0.1.0
author: The Larkpool maintainers
description:
  - Writes the controller's settings and unit, runs it, and has it compare and mend the switches' flows.
  - The role C(sdn_controller) calls this with the host's plan. Set that role's variables in place of calling it.
  - Switches keep their flows through a restart, so no change here disturbs traffic.
attributes:
  check_mode: {description: Reports what would change without changing it., support: full}
  diff_mode: {description: Shows the files that change., support: full}
options:
  state:
    description: With V(absent), only this option is read.
    type: str
    choices: [present, absent]
    default: present
  settings:
    description: The C(sdn_controller.settings) part of the host's plan, as C(larkpool plan --json) shows it.
    type: dict
"""

EXAMPLES = r"""
- name: Stop the controller and remove its files
  larkpool.htcondor.sdn_controller:
    state: absent
"""

RETURN = r"""
actions:
  description: What was done, or would be, besides writing files.
  returned: success
  type: list
  elements: str
"""

import os

from ansible.module_utils.basic import AnsibleModule
from ansible_collections.larkpool.htcondor.plugins.module_utils import daemon_service as service
from ansible_collections.larkpool.htcondor.plugins.module_utils.certificates import Identity
from ansible_collections.larkpool.htcondor.plugins.module_utils.daemons import CONTROLLER, DaemonError

# It reads the authority's key, which is root's, and needs nothing else of root.
_CONFINED = f"""\
CapabilityBoundingSet=
ProtectSystem=strict
ProtectHome=yes
PrivateTmp=yes
RuntimeDirectory={CONTROLLER.place}
ReadWritePaths={Identity(CONTROLLER.name).directory}
"""


def main() -> None:
    module = AnsibleModule(
        argument_spec={
            "state": {"type": "str", "choices": ["present", "absent"], "default": "present"},
            "settings": {"type": "dict"},
        },
        required_if=[("state", "present", ["settings"])],
        supports_check_mode=True,
    )
    os.umask(0o022)
    actions: list[str] = []
    try:
        if module.params["state"] == "absent":
            diff = service.remove(CONTROLLER, module.check_mode)
        else:
            files = service.files_of(CONTROLLER, module.params["settings"], service=_CONFINED)
            diff = service.write(files, module.check_mode)
            actions, found = service.run(CONTROLLER, bool(diff), module.check_mode)
            for warning in found["warnings"] if found else ():
                module.warn(warning)
    except (DaemonError, OSError) as error:
        module.fail_json(msg=str(error))
    module.exit_json(changed=bool(diff or actions), diff=diff, actions=actions)


if __name__ == "__main__":
    main()
