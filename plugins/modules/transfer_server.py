#!/usr/bin/python
# GNU General Public License v3.0+ (see https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: transfer_server
short_description: Configure and run GridFTP, XRootD and the watcher of their transfers
version_added: 0.1.0
author: The Larkpool maintainers
description:
  - Writes the servers' configuration, credentials and units, and runs them.
  - The role C(transfer_server) calls this with the host's plan. Set that role's variables in place of calling it.
  - Running transfers go on. A change that needs XRootD to restart or stop takes effect by itself once XRootD has no
    file open, and RV(pending) is true until then.
attributes:
  check_mode: {description: Reports what would change without changing it., support: full}
  diff_mode: {description: "Shows the files that change, but never a key.", support: full}
options:
  state:
    description: With V(absent), the exported directories stay as they are, and so do the packages.
    type: str
    choices: [present, absent]
    default: present
  servers:
    description: The C(transfer_server.servers) part of the host's plan, as C(larkpool plan --json) shows it.
    type: dict
  watcher:
    description: The C(transfer_server.watcher) part of the host's plan.
    type: dict
  host_key:
    description: The host's private key in PEM form, if O(servers) names no file that has it.
    type: str
  interrupt:
    description: Whether to end the running transfers that a change would wait for.
    type: bool
    default: false
"""

EXAMPLES = r"""
- name: Take the servers down now, whatever they are doing
  larkpool.htcondor.transfer_server:
    state: absent
    interrupt: true
"""

RETURN = r"""
actions:
  description: What was done, or would be, besides writing files.
  returned: success
  type: list
  elements: str
pending:
  description: Whether a change waits for running transfers to end.
  returned: success
  type: bool
"""

import contextlib
import hashlib
import itertools
import os
import pwd
import shutil
from pathlib import Path
from typing import Any

from ansible.module_utils.basic import AnsibleModule
from ansible_collections.larkpool.htcondor.plugins.module_utils import daemon_service as service
from ansible_collections.larkpool.htcondor.plugins.module_utils import transfer_credentials as credentials
from ansible_collections.larkpool.htcondor.plugins.module_utils import transfer_files as files
from ansible_collections.larkpool.htcondor.plugins.module_utils import transfer_servers as units
from ansible_collections.larkpool.htcondor.plugins.module_utils.daemons import TRANSFERS, DaemonError
from ansible_collections.larkpool.htcondor.plugins.module_utils.transfer_files import GRIDFTP_UNIT, XROOTD_UNIT

_KEYS = {files.GRIDFTP_KEY: "root", files.XROOTD_KEY: files.XROOTD_ACCOUNT}
_GRIDFTP_FILES = (files.GRIDFTP_CONFIG, files.GRIDFTP_UNIT_FILE)


class Change:
    """What a run has done, or in check mode would do."""

    def __init__(self, module: AnsibleModule) -> None:
        self.module, self.dry, self.interrupt = module, module.check_mode, module.params["interrupt"]
        self.diff: service.Diff = []
        self.actions: list[str] = []
        self.pending = False

    def does(self, action: str) -> bool:
        self.actions.append(action)
        return not self.dry

    def write(self, wanted: dict[str, str | None]) -> None:
        # A file that goes may be a copy of a key, so it is never shown.
        unseen = [
            name
            for name, text in wanted.items()
            if name in _KEYS or (text is None and name.startswith(files.DIRECTORY))
        ]
        self.diff += service.write({name: text for name, text in wanted.items() if name not in unseen}, self.dry)
        for name in sorted(unseen):
            self._write_key(Path(name), wanted[name], _KEYS.get(name, "root"))

    def _write_key(self, path: Path, key: str | None, owner: str) -> None:
        if key is None:
            if path.exists() and self.does(f"remove {path}"):
                path.unlink()
            return
        found = (path.read_text(), path.stat().st_uid, path.stat().st_mode & 0o777) if path.exists() else None
        if found != (key, _uid(owner), 0o400) and self.does(f"write {path}"):
            draft = path.with_suffix(".new")
            draft.unlink(missing_ok=True)
            with open(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o400), "w") as file:
                file.write(key)
            shutil.chown(draft, owner)
            draft.replace(path)

    def run_gridftp(self, port: int, changed: bool) -> None:
        """Its sessions outlive a restart."""
        found = units.state(GRIDFTP_UNIT)
        current = found["ActiveState"] == "active" and found["NeedDaemonReload"] == "no" and not changed
        if not (current and f"pid={found['MainPID']}," in units.listeners(port)) and self.does(
            f"restart {GRIDFTP_UNIT}"
        ):
            units.restart(GRIDFTP_UNIT, port)
        self._enable(GRIDFTP_UNIT)

    def serve_only(self, exports: list[str]) -> None:
        """A busy XRootD waits for its restart, but opens no more files of an export that is withdrawn."""
        for path, is_covered in units.xrootd_mounts().items():
            if (path in exports) == is_covered and self.does(f"{'serve' if is_covered else 'withdraw'} {path}"):
                units.cover(path, not is_covered)

    def run_xrootd(self, stamp: str, exports: list[str]) -> None:
        self.serve_only(exports)
        stale = stamp != units.running_stamp() or not all(map(units.xrootd_serves, exports))
        if stale or units.state(XROOTD_UNIT)["ActiveState"] != "active":
            if units.xrootd_is_busy() and not self.interrupt:
                self.pending = True
            elif self.does(f"restart {XROOTD_UNIT}"):
                units.restart(XROOTD_UNIT)
        self._enable(XROOTD_UNIT)

    def _enable(self, unit: str) -> None:
        if units.state(unit)["UnitFileState"] != "enabled" and self.does(f"enable {unit}"):
            service.systemctl("enable", unit)

    def stop(self, unit: str) -> bool:
        """Returns whether the server is gone. If not, transfers keep it, and it still needs its files."""
        found = units.state(unit)
        if found["UnitFileState"] == "enabled" and self.does(f"disable {unit}"):
            service.systemctl("disable", unit)
        is_gridftp = unit == GRIDFTP_UNIT
        busy = bool(units.gridftp_sessions()) if is_gridftp else units.xrootd_is_busy()
        waits = busy and not self.interrupt
        if not is_gridftp:
            # Without it, the watcher stops XRootD when it is idle.
            self.write({files.XROOTD_STAMP: None})
            if waits:
                self.serve_only([])
        running = found["ActiveState"] not in ("inactive", "failed")
        if running and (is_gridftp or not waits) and self.does(f"stop {unit}"):
            service.systemctl("stop", unit)
        if is_gridftp and busy and not waits and self.does("end GridFTP's sessions"):
            units.end_gridftp_sessions()
        self.pending |= waits
        return not waits


def _uid(account: str) -> int | None:
    try:
        return pwd.getpwnam(account).pw_uid
    except KeyError:
        return None


def _installed() -> dict[str, str | None]:
    """Every file of the servers that is there, as one to remove."""
    found = (str(path) for path in Path(files.DIRECTORY).rglob("*") if not path.is_dir())
    return dict.fromkeys(sorted([*found, files.GRIDFTP_UNIT_FILE, files.XROOTD_UNIT_FILE]))


def _check_host(module: AnsibleModule, servers: files.Servers) -> None:
    for export in servers["exports"]:
        path = export["path"]
        units.refuse_users_link(path)
        if not os.path.isdir(path) and (export["mode"] is None or os.path.lexists(path)):
            raise DaemonError(f"the export {path} is not a directory on this host: make it, or give the export a mode")
    real = sorted((os.path.realpath(export["path"]) + "/", export["path"]) for export in servers["exports"])
    for (outer, first), (inner, second) in zip(real, real[1:]):
        if inner.startswith(outer):
            raise DaemonError(f"through a link, the export {second} lies in {first}: export only one of them")
    for name, unit in (("gridftp", GRIDFTP_UNIT), ("xrootd", XROOTD_UNIT)):
        if name in servers["services"] and shutil.which("ss"):
            units.refuse_taken(servers[f"{name}_port"], unit, f"transfer_server_{name}_port")
    accounts = sorted(set(servers["grid_map"].values()))
    if unknown := list(itertools.islice((name for name in accounts if _uid(name) is None), 10)):
        module.warn(f"GridFTP refuses the users of accounts that this host lacks: {', '.join(unknown)}")


def present(change: Change) -> None:
    module = change.module
    servers, services = module.params["servers"], module.params["servers"]["services"]
    _check_host(module, servers)
    certificate = credentials.read(servers["host_certificate"], "transfer_server_host_certificate")
    certificate = credentials.only_certificates(certificate)
    key = credentials.read(servers["host_key_file"] or module.params["host_key"] or "", "transfer_server_host_key")
    # In check mode OpenSSL may not be installed yet.
    for warning in credentials.check(certificate, key) if shutil.which("openssl") else ():
        module.warn(warning)
    authorities, trusted = credentials.authorities(servers["trusted_cas"])
    for export in servers["exports"]:
        if not os.path.isdir(export["path"]) and change.does(f"make {export['path']}"):
            os.makedirs(export["path"])
            os.chmod(export["path"], export["mode"])

    watcher = service.files_of(TRANSFERS, module.params["watcher"])
    watcher_diff = service.write(watcher, change.dry)
    change.diff += watcher_diff
    wanted = {**trusted, files.CERTIFICATE: certificate}
    read_at_start = {**wanted, **files.xrootd(servers, authorities), files.XROOTD_KEY: key}
    stamp = hashlib.sha256(repr(sorted(read_at_start.items())).encode()).hexdigest() + "\n"
    wanted[files.GRID_MAP] = files.grid_map(servers)
    if "gridftp" in services:
        wanted |= {**files.gridftp(servers, authorities), files.GRIDFTP_KEY: key}
    if "xrootd" in services:
        wanted |= {**read_at_start, files.XROOTD_STAMP: stamp}
    with contextlib.nullcontext() if change.dry else units.xrootd_to_ourselves():
        unwanted = [unit for name, unit in (("gridftp", GRIDFTP_UNIT), ("xrootd", XROOTD_UNIT)) if name not in services]
        gone = all([change.stop(unit) for unit in unwanted])  # noqa: C419 (each must be stopped)
        change.write({**{name: None for name in _installed() if gone or name.startswith(files.AUTHORITIES)}, **wanted})
        if "gridftp" in services:
            changed = any(each["after_header"] in _GRIDFTP_FILES for each in change.diff)
            change.run_gridftp(servers["gridftp_port"], changed)
        if "xrootd" in services:
            change.run_xrootd(stamp, [export["path"] for export in servers["exports"]])
    actions, found = service.run(TRANSFERS, bool(watcher_diff), change.dry)
    change.actions += actions
    for warning in found["warnings"] if found else ():
        module.warn(warning)


def absent(change: Change) -> None:
    gridftp_gone, xrootd_gone = change.stop(GRIDFTP_UNIT), change.stop(XROOTD_UNIT)
    if gridftp_gone and xrootd_gone:
        change.write(_installed())
        change.diff += service.remove(TRANSFERS, change.dry)
        if not change.dry:
            shutil.rmtree(files.DIRECTORY, ignore_errors=True)
            Path(units.LOCK).unlink(missing_ok=True)


def main() -> None:
    arguments: dict[str, Any] = {
        "state": {"type": "str", "choices": ["present", "absent"], "default": "present"},
        "servers": {"type": "dict"},
        "watcher": {"type": "dict"},
        "host_key": {"type": "str", "no_log": True},
        "interrupt": {"type": "bool", "default": False},
    }
    module = AnsibleModule(
        arguments, required_if=[("state", "present", ["servers", "watcher"])], supports_check_mode=True
    )
    os.umask(0o022)
    change = Change(module)
    try:
        (present if module.params["state"] == "present" else absent)(change)
    except (DaemonError, OSError, LookupError) as error:
        module.fail_json(msg=str(error))
    if change.pending:
        module.warn("A change waits for running transfers to end. Set transfer_server_interrupt to end them.")
    changed = bool(change.diff or change.actions)
    module.exit_json(changed=changed, diff=change.diff, actions=change.actions, pending=change.pending)


if __name__ == "__main__":
    main()
