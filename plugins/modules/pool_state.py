#!/usr/bin/python
from __future__ import annotations

DOCUMENTATION = r"""
module: pool_state
short_description: Back up or restore a host's keys, accountant and queue
author: The Larkpool maintainers
description:
  - A step of the role C(pool_keys). Its action plugin takes only C(operation), which is V(backup), V(restore_keys) or
    V(restore_state), and calls the module many times to move an archive in pieces.
  - Its task needs C(no_log).
attributes:
  check_mode: {description: Reports what would be saved or replaced., support: full}
  diff_mode: {description: Has nothing to show., support: none}
options:
  step: {description: What to do., type: str, choices: [look, read, write, put_keys, put_state], required: true}
  part: {description: Which archive., type: str, choices: [accountant, queue]}
  spool: {description: Whether the queue's archive holds the jobs' files., type: bool, default: true}
  file: {description: The archive that an earlier call has begun., type: str}
  offset: {description: Where in it to read., type: int, default: 0}
  data: {description: "A piece of it in Base64, or the keys in JSON.", type: str}
  digest: {description: The archive's SHA-256., type: str}
  issuer: {description: The pool's name., type: str}
  overwrite: {description: Whether what is in use may be set aside., type: bool, default: false}
"""

EXAMPLES = r"""
- name: Back up the host
  larkpool.htcondor.pool_state:
    operation: backup
  no_log: true
"""

RETURN = r"""
report: {description: What was done., type: str, returned: success}
"""

import base64
import contextlib
import hashlib
import json
import os
import shutil
import tarfile
import tempfile
import time
from pathlib import Path
from typing import Any

from ansible.module_utils.basic import AnsibleModule
from ansible_collections.larkpool.htcondor.plugins.module_utils import idtokens, trust_enforcement, trust_store
from ansible_collections.larkpool.htcondor.plugins.module_utils.condor_files import (
    is_installed,
    make_directory,
    write_file,
)
from ansible_collections.larkpool.htcondor.plugins.module_utils.condor_pending import lock_host
from ansible_collections.larkpool.htcondor.plugins.module_utils.condor_service import Service
from ansible_collections.larkpool.htcondor.plugins.module_utils.condor_state import Accountant, Queue, State, need_room
from ansible_collections.larkpool.htcondor.plugins.module_utils.condor_tools import CondorError
from ansible_collections.larkpool.htcondor.plugins.module_utils.trust import Trust
from ansible_collections.larkpool.htcondor.plugins.module_utils.trust_store import Changes

PIECE = 4 * 2**20
WORK = Path("/var/lib/larkpool/archives")
ASIDE = Path("/var/lib/larkpool/replaced")
RESTORED = Path("/var/lib/larkpool/restored.json")
STATES: dict[str, Any] = {"accountant": Accountant, "queue": Queue}
USER_KEY = idtokens.KEY_DIR / idtokens.USER_KEY


def look(params: dict[str, Any]) -> dict[str, Any]:
    in_use = {part: state().in_use() for part, state in STATES.items()} if is_installed() else {}
    return {
        "trust": trust_store.load().dumps(),
        "user_key": base64.b64encode(trust_store.read(USER_KEY)).decode(),
        "in_use": in_use,
        "jobs": Service().jobs(),
        "restored": restored(),
    }


def restored() -> dict[str, str]:
    return json.loads(trust_store.read(RESTORED) or "{}")


def archive(params: dict[str, Any]) -> Path:
    if params["file"]:
        return WORK / os.path.basename(params["file"])
    make_directory(WORK, 0o700)
    for path in WORK.iterdir():  # of runs that were interrupted
        if path.stat().st_mtime < time.time() - 86400:
            path.unlink()
    descriptor, name = tempfile.mkstemp(dir=WORK)
    os.close(descriptor)
    return Path(name)


def read(params: dict[str, Any], path: Path) -> dict[str, Any]:
    with path.open("r+b") as file:
        if not params["file"]:
            STATES[params["part"]]().pack(file, params["spool"])
        file.seek(params["offset"])
        data, more = file.read(PIECE), bool(file.read(1))
    if not more:
        path.unlink()
    return {"file": path.name, "data": base64.b64encode(data).decode(), "more": more}


def write(params: dict[str, Any], path: Path) -> dict[str, Any]:
    need_room(WORK, PIECE)
    with path.open("ab") as file:
        file.write(base64.b64decode(params["data"]))
    return {"file": path.name}


def aside() -> Path:
    make_directory(ASIDE, 0o700)
    return ASIDE / time.strftime("%Y%m%dT%H%M%SZ", time.gmtime())


def put_keys(params: dict[str, Any], changes: Changes) -> dict[str, Any]:
    lock_host()
    given = json.loads(params["data"])
    trust, user_key = Trust.loads(given["trust"]), base64.b64decode(given["user_key"])
    if user_key:
        if (present := trust_store.read(USER_KEY)) not in (b"", user_key) and not changes.check_mode:
            make_directory(kept := aside(), 0o700)
            write_file(kept / USER_KEY.name, present, 0o600)
        changes.put(USER_KEY, user_key)
    # The action has merged in what this host had, and ranked the keys.
    trust_store.save_ledger(trust, changes)
    if trust.keys:
        trust_store.save_keys(trust, params["issuer"], changes)
    if not changes.check_mode:
        trust_enforcement.reconfigure(Service())
    return changes.result()


def put_state(params: dict[str, Any], path: Path) -> dict[str, Any]:
    lock_host()
    state: State = STATES[params["part"]]()
    if not state.spool.is_dir():  # the master makes it, when it first starts
        make_directory(state.spool)
        shutil.chown(state.spool, "condor", "condor")
    digest = hashlib.sha256()
    with path.open("rb") as file, tempfile.TemporaryDirectory(dir=state.spool, prefix=".larkpool-") as stage:
        while block := file.read(PIECE):
            digest.update(block)
        if digest.hexdigest() != params["digest"]:
            raise CondorError("the archive was damaged on its way to the host: run this again")
        file.seek(0)
        state.unpack(file, Path(stage).resolve())
        kept = swap(state, Path(stage), params["overwrite"])
    write_file(RESTORED, json.dumps({**restored(), params["part"]: params["digest"]}).encode(), 0o600)
    path.unlink()
    return {"aside": str(kept) if kept.exists() else ""}


def swap(state: State, stage: Path, overwrite: bool) -> Path:
    service, kept = Service(), aside()
    if was_running := service.running:
        if jobs := service.quiesce():
            raise CondorError(f"HTCondor must stop for this, and runs {jobs} job(s) here: let them end first")
        service.stop()
    try:
        if isinstance(state, Queue) and (lock := state.spool / "SCHEDD.lock").exists():
            raise CondorError(f"another access point holds {lock}: stop HTCondor there, or else remove that file")
        if not overwrite and (in_use := state.in_use()):
            raise CondorError(f"the host has {in_use} by now: see pool_restore_overwrite")
        state.swap(stage, kept)
    finally:
        if was_running:
            service.start()
    return kept


def step(module: AnsibleModule) -> dict[str, Any]:
    params = module.params
    if params["step"] == "look":
        return look(params)
    if params["step"] == "put_keys":
        return put_keys(params, Changes(module.check_mode))
    if module.check_mode:
        return {}
    path = archive(params)
    try:
        return {"read": read, "write": write, "put_state": put_state}[params["step"]](params, path)
    except BaseException:
        with contextlib.suppress(OSError):
            path.unlink()
        raise


def main() -> None:
    module = AnsibleModule(
        argument_spec={
            "step": {"type": "str", "choices": ["look", "read", "write", "put_keys", "put_state"], "required": True},
            "part": {"type": "str", "choices": list(STATES)},
            "spool": {"type": "bool", "default": True},
            "file": {"type": "str"},
            "offset": {"type": "int", "default": 0},
            "data": {"type": "str", "no_log": True},
            "digest": {"type": "str"},
            "issuer": {"type": "str"},
            "overwrite": {"type": "bool", "default": False},
        },
        supports_check_mode=True,
    )
    try:
        result = step(module)
    except (CondorError, OSError, tarfile.TarError) as error:
        module.fail_json(msg=str(error))
    module.exit_json(**result)


if __name__ == "__main__":
    main()
