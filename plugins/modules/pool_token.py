#!/usr/bin/python
from __future__ import annotations

DOCUMENTATION = r"""
module: pool_token
short_description: Look at a host's token, replace it, or take the host out of the pool
author: The Larkpool maintainers
description:
  - A step of the role C(pool_keys). Its action plugin signs the token, on the control node.
attributes:
  check_mode: {description: Reports what would change., support: full}
  diff_mode: {description: Names what changes. Secrets are never shown., support: full}
options:
  state:
    description:
      - V(present) installs O(token), if given. V(departing) changes nothing, and counts the queue.
      - V(absent) deletes the host's tokens and keys, and stops HTCondor for good once its jobs have ended.
    type: str
    choices: [present, departing, absent]
    default: present
  token: {description: The text of the token file., type: str}
"""

EXAMPLES = r"""
- name: Replace the token if it is due, or of an old key
  larkpool.htcondor.pool_token:
"""

RETURN = r"""
claims: {description: What the installed token says., type: dict, returned: success}
key_id: {description: The key that signed it., type: str, returned: success}
queued: {description: The jobs in this host's queue., type: int, returned: when departing}
up_to_date: {description: Whether the host can do without the pool's old keys., type: bool, returned: when present}
"""

import contextlib
import socket
from typing import Any

from ansible.module_utils.basic import AnsibleModule
from ansible_collections.larkpool.htcondor.plugins.module_utils import condor_state, idtokens
from ansible_collections.larkpool.htcondor.plugins.module_utils.condor_files import is_installed
from ansible_collections.larkpool.htcondor.plugins.module_utils.condor_pending import lock_host
from ansible_collections.larkpool.htcondor.plugins.module_utils.condor_service import Service, systemctl
from ansible_collections.larkpool.htcondor.plugins.module_utils.condor_tools import (
    CondorError,
    is_standby,
    run,
    runs_daemon,
)
from ansible_collections.larkpool.htcondor.plugins.module_utils.trust_store import Changes, read

PATH = idtokens.TOKEN_DIR / idtokens.HOST_TOKEN


def leave(module: AnsibleModule, changes: Changes) -> None:
    # While a file is there, `site` asks a manager for the next token, even with the key in Vault.
    changes.put(PATH, b"# Revoked.\n", reconfig=False)
    for path in (idtokens.TOKEN_DIR / idtokens.FLOCK_TOKEN, idtokens.KEY_DIR / idtokens.USER_KEY):
        changes.put(path, b"", reconfig=False)
    service = Service()
    if service.enabled and changes.note("disable HTCondor"):
        systemctl("disable")
    if service.running and changes.note("stop HTCondor"):
        if jobs := service.quiesce():
            run("condor_off", "-peaceful", "-master")
            module.warn(f"{socket.gethostname()} lets its {jobs} job(s) finish, and then stops HTCondor.")
        else:
            service.stop()


def queued() -> int:
    """The jobs that need this host. Those of a shared spool do, unless another host's schedd answers for them."""
    with contextlib.suppress(CondorError):
        if is_standby():
            return 0
    return condor_state.Queue().records()


def apply(module: AnsibleModule, changes: Changes) -> dict[str, Any]:
    lock_host()
    text = read(PATH).decode(errors="replace")
    result: dict[str, Any] = {"claims": idtokens.claims_of(text), "key_id": idtokens.key_id(text)}
    if module.params["state"] == "departing" and is_installed() and runs_daemon("SCHEDD"):
        result["queued"] = queued()
    elif module.params["state"] == "absent":
        leave(module, changes)
    elif module.params["token"]:
        # A daemon reads the file each time that it opens a session.
        changes.put(PATH, module.params["token"].encode(), reconfig=False)
    return result


def main() -> None:
    module = AnsibleModule(
        argument_spec={
            "state": {"type": "str", "choices": ["present", "departing", "absent"], "default": "present"},
            "token": {"type": "str", "no_log": True},
        },
        supports_check_mode=True,
    )
    changes = Changes(module.check_mode)
    try:
        result = apply(module, changes)
    except (CondorError, OSError) as error:
        module.fail_json(msg=str(error))
    module.exit_json(**result, **changes.result())


if __name__ == "__main__":
    main()
