#!/usr/bin/python
from __future__ import annotations

DOCUMENTATION = r"""
module: shared_spool
short_description: Prove that access points share a spool, and prepare it
author: The Larkpool maintainers
description:
  - The steps of the role C(pool_failover). A host that is new to a spool leaves a probe there, the other hosts look
    for it, and the host then joins. A host that has joined needs no other.
  - It refuses a spool that would hide any host's jobs, that another schedd uses, or whose locks stay on one host.
attributes:
  check_mode: {description: Leaves no probe and so can't tell whether the spool is shared., support: partial}
  diff_mode: {description: Names the spool that the host joins., support: full}
options:
  path: {description: The spool., type: path, required: true}
  name: {description: The name of the set of access points., type: str, required: true}
  step: {description: The step to take., type: str, choices: [look, witness, join], default: look}
  host_pattern: {description: A regular expression that the host's name in HTCondor must match., type: str}
  probe: {description: The probe that the step V(look) returned., type: str}
  witnesses: {description: What the step V(witness) returned on each other host., type: dict, default: {}}
"""

EXAMPLES = r"""
- name: Look at the shared spool
  larkpool.htcondor.shared_spool:
    path: /shared/condor/spool
    name: submit
"""

RETURN = r"""
probe:
  description: The file that the other hosts must see.
  type: str
  returned: when the host has yet to join
witness:
  description:
    - Whether this host has C(seen) the probe, and the C(uid) of its account condor, if it has one.
    - Its C(objection), if the spool would hide its jobs.
  type: dict
  returned: for the step V(witness)
"""

import contextlib
import os
import pwd
import re
import uuid
from pathlib import Path
from typing import Any

from ansible.module_utils.basic import AnsibleModule
from ansible_collections.larkpool.htcondor.plugins.module_utils.condor_files import (
    Knobs,
    is_installed,
    read_knobs,
    write_file,
)
from ansible_collections.larkpool.htcondor.plugins.module_utils.condor_guard import (
    directory,
    give_to_condor,
    read_line,
    within,
)
from ansible_collections.larkpool.htcondor.plugins.module_utils.condor_service import Service, wait_for
from ansible_collections.larkpool.htcondor.plugins.module_utils.condor_tools import CondorError
from ansible_collections.larkpool.htcondor.plugins.module_utils.job_queue_log import refuse_to_hide
from ansible_collections.larkpool.htcondor.plugins.module_utils.schedd_guard import AUTHENTICATION, NAME_FILE, STATE

PROBE = ".larkpool-probe-"
LOCAL_LOCKS = {"nolock", "local_lock=all", "local_lock=flock", "localflock", "noflock", "nobrl"}
_MACHINE_ID = Path("/etc/machine-id")


def local_locks(mounts: str, path: Path) -> set[str]:
    """The options, of the mount that holds a path, by which other hosts wouldn't see its locks."""
    rows = [row for row in map(str.split, mounts.splitlines()) if path.is_relative_to(row[1])]
    return LOCAL_LOCKS.intersection(max(reversed(rows), key=lambda row: len(row[1]))[3].split(",")) if rows else set()


def condor_uid() -> int | None:
    with contextlib.suppress(KeyError):
        return pwd.getpwnam("condor").pw_uid
    return None


def make(path: Path, mode: int, stack: contextlib.ExitStack, parent: int | None = None) -> int:
    """Makes and opens the spool or, in an open ``parent``, a directory of root's."""
    with contextlib.suppress(FileExistsError):
        os.mkdir(path if parent is None else path.name, 0o700, dir_fd=parent)
    descriptor = stack.enter_context(directory(path, parent, roots=parent is not None))
    os.fchmod(descriptor, mode)
    return descriptor


class Spool:
    def __init__(self, path: str, name: str) -> None:
        self.path, self.name = Path(path), name
        self.state = self.path / STATE
        # Of the host's name and its installation, so that neither a clone nor a rebuilt host passes for a member.
        identity = uuid.uuid5(uuid.NAMESPACE_DNS, os.uname().nodename + _MACHINE_ID.read_text())
        self.membership = self.state / f"host-{identity}"

    def look(self, host_pattern: str | None, check_mode: bool) -> dict[str, Any]:
        if not self.path.parent.is_dir():
            raise CondorError(f"{self.path.parent} doesn't exist: mount the shared file system")
        if options := local_locks(Path("/proc/self/mounts").read_text(), self.path.resolve()):
            raise CondorError(f"{self.path} is mounted with {min(options)}, so two schedds could use it at once")
        moves_here = False
        if is_installed():
            knobs = read_knobs()
            self._refuse_to_hide(knobs)
            # A host that comes back to a spool asks again, as another may have jobs elsewhere by now.
            moves_here = Path(knobs["SPOOL"]) != self.path
            machine = knobs["FULL_HOSTNAME"].lower()
            if host_pattern and not re.fullmatch(host_pattern, machine):
                raise CondorError(f"this host calls itself {machine}: for failover, give it that name in the inventory")
        self._refuse_anothers()
        if self.membership.exists() and not moves_here:
            return {"changed": False}
        if check_mode:
            return self._joined()
        probe = (self.path if self.path.is_dir() else self.path.parent) / f"{PROBE}{uuid.uuid4()}"
        probe.touch(0o600)
        return {"changed": False, "probe": str(probe)}

    def _refuse_to_hide(self, knobs: Knobs) -> None:
        refuse_to_hide(knobs, f"{self.path}/job_queue.log", "schedd" in Service().daemons())

    def witness(self, probe: Path) -> dict[str, Any]:
        # Listing a directory makes NFS look past its cache.
        seen = wait_for(lambda: probe.parent.is_dir() and probe.name in os.listdir(probe.parent), 5)
        objection = ""
        try:
            if is_installed():
                self._refuse_to_hide(read_knobs())
        except (CondorError, OSError) as error:
            objection = str(error)
        return {"changed": False, "witness": {"seen": seen, "uid": condor_uid(), "objection": objection}}

    def _name_there(self) -> str:
        with contextlib.suppress(FileNotFoundError), directory(self.state) as state:
            return read_line(within(state, NAME_FILE))
        return ""

    def _refuse_anothers(self) -> None:
        named = self.state / NAME_FILE
        if name := self._name_there():
            if name != self.name:
                raise CondorError(
                    f"{self.path} is the spool of the set {name}: choose another directory or, to rename that set,"
                    f" write {self.name} in {named}"
                )
        elif (self.path / ".schedd_address").exists():
            raise CondorError(
                f"a schedd without failover uses {self.path}: stop it first or, if it has stopped, remove"
                " .schedd_address there"
            )
        elif self._holds_other_files():
            raise CondorError(
                f"{self.path} holds files and no queue, and HTCondor deletes what it doesn't know in a spool: choose an"
                " empty directory"
            )

    def _holds_other_files(self) -> bool:
        entries = os.listdir(self.path) if self.path.is_dir() else []
        return "job_queue.log" not in entries and any(not entry.startswith((PROBE, STATE)) for entry in entries)

    def join(self, probe: Path, witnesses: dict[str, dict[str, Any]]) -> dict[str, Any]:
        probe.unlink(missing_ok=True)
        for peer, witness in witnesses.items():
            if witness and not witness["seen"]:
                raise CondorError(f"{self.path} is not shared: {peer} doesn't see a file that this host wrote there")
            if witness and witness["objection"]:
                raise CondorError(f"{peer} can't move to {self.path}, so this host doesn't: {witness['objection']}")
            if witness and witness["uid"] not in (None, condor_uid()):
                raise CondorError(
                    f"the account condor has the id {condor_uid()} here and {witness['uid']} on {peer}, so they can't"
                    " share a spool: give it one id on both"
                )
        if not any(witnesses.values()):
            raise CondorError(f"no other host of {self.name} can be asked whether it shares {self.path}")
        self._refuse_anothers()
        # The account condor owns the spool, and can replace any name in it at any time.
        with contextlib.ExitStack() as stack:
            spool = make(self.path, 0o755, stack)
            state = make(self.state, 0o755, stack, spool)
            make(self.state / AUTHENTICATION, 0o1777, stack, state)
            write_file(within(state, NAME_FILE), f"{self.name}\n".encode())
            give_to_condor(spool)
            write_file(within(state, self.membership.name), f"{os.uname().nodename}\n".encode())
        return self._joined()

    def _joined(self) -> dict[str, Any]:
        return {"changed": True, "diff": {"prepared": f"join {self.name} at {self.path}"}}


def main() -> None:
    module = AnsibleModule(
        argument_spec={
            "path": {"type": "path", "required": True},
            "name": {"type": "str", "required": True},
            "step": {"type": "str", "choices": ["look", "witness", "join"], "default": "look"},
            "host_pattern": {"type": "str"},
            "probe": {"type": "str"},
            "witnesses": {"type": "dict", "default": {}},
        },
        required_if=[("step", "witness", ["probe"]), ("step", "join", ["probe"])],
        supports_check_mode=True,
    )
    params, probe = module.params, Path(module.params["probe"] or "")
    if params["probe"] and not probe.name.startswith(PROBE):
        module.fail_json(msg=f"{probe} is no probe: pass on what the step look returned")
    try:
        spool = Spool(params["path"], params["name"])
        if params["step"] == "witness":
            result = spool.witness(probe)
        elif params["step"] == "join" and not module.check_mode:
            result = spool.join(probe, params["witnesses"])
        else:
            result = spool.look(params["host_pattern"], module.check_mode)
    except PermissionError as error:
        module.fail_json(msg=f"{error}: root must be able to write to the spool, so export it with no_root_squash")
    except (CondorError, OSError) as error:
        module.fail_json(msg=str(error))
    module.exit_json(**result)


if __name__ == "__main__":
    main()
