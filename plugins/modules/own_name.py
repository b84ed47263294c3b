#!/usr/bin/python
from __future__ import annotations

DOCUMENTATION = r"""
module: own_name
short_description: Let a host without DNS look up its own name
author: The Larkpool maintainers
description:
  - A step of C(site) where C(pool_dns) is false. It adds the host's name to C(/etc/hosts), unless it is there.
  - Every HTCondor program looks that name up before it reads C(NO_DNS), and waits a minute if no server answers.
attributes:
  check_mode: {description: Reports whether the name is missing., support: full}
  diff_mode: {description: Shows the line., support: full}
options: {}
"""

EXAMPLES = r"""
- name: Let the host look up its own name
  larkpool.htcondor.own_name:
"""

RETURN = r"""
name:
  description: The host's name.
  type: str
  returned: success
"""

import socket
from pathlib import Path

from ansible.module_utils.basic import AnsibleModule

HOSTS = Path("/etc/hosts")


def main() -> None:
    module = AnsibleModule(argument_spec={}, supports_check_mode=True)
    name = socket.gethostname()
    try:
        text = HOSTS.read_text(errors="replace")
        if any(name.lower() in line.partition("#")[0].split()[1:] for line in text.lower().splitlines()):
            module.exit_json(changed=False, name=name)
        added = ("" if text[-1:] in "\n" else "\n") + f"127.0.1.1 {name}\n"
        if not module.check_mode:
            # In place, as a container's is a mount.
            with HOSTS.open("a") as file:
                file.write(added)
    except OSError as error:
        module.fail_json(msg=str(error))
    diff = {"before_header": str(HOSTS), "after_header": str(HOSTS), "before": text, "after": text + added}
    module.exit_json(changed=True, name=name, diff=diff)


if __name__ == "__main__":
    main()
