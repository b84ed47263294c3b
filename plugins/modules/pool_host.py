#!/usr/bin/python
from __future__ import annotations

DOCUMENTATION = r"""
module: pool_host
short_description: Give a host HTCondor's package, its keys and its token
author: The Larkpool maintainers
description:
  - The first step of the role C(pool). Its action plugin fills in every option from the site's plan.
  - On a bare host the configuration is written before the package, whose scripts can't start or restart the daemons.
  - A signing key that is in place is never replaced.
attributes:
  check_mode: {description: Reports what would be installed., support: full}
  diff_mode: {description: Names what changes. Secrets are never shown., support: full}
options:
  files: {description: The host's planned files., type: dict, required: true}
  package: {description: "The package's C(source), C(version), C(url) and C(update).", type: dict, required: true}
  find_address: {description: "The C(families) in which to find the host's address, and C(toward) whom.", type: dict}
  claims: {description: "C(iss), C(scope) and the subject's C(domain) of the token that the host needs.", type: dict}
  token: {description: A token to install., type: str}
  renew_token: {description: Whether the installed token counts as missing., type: bool, default: false}
  keys_needed: {description: The signing keys that the host needs., type: list, elements: str, default: []}
  keys_to_make: {description: Those of them that it may make itself., type: list, elements: str, default: []}
  pool_key: {description: "The key file POOL, in Base64.", type: str}
  user_key: {description: "The key file AP, in Base64.", type: str}
  drain_timeout: {description: "Seconds to drain the host before a change of version. Unset, it defers.", type: int}
"""

EXAMPLES = r"""
- name: Install HTCondor and its keys
  larkpool.htcondor.pool_host:
"""

RETURN = r"""
needs:
  description: What a central manager must still supply, V(token), V(key) or nothing.
  type: str
  returned: success
claims:
  description: The claims of the token that is needed.
  type: dict
  returned: when a token is needed
machine:
  description: The host's name in HTCondor.
  type: str
  returned: success
files:
  description: Files for config.d that only the host could work out.
  type: dict
  returned: success
features:
  description: The names in C(/etc/larkpool/features), where a feature leaves a file while it is installed.
  type: list
  elements: str
  returned: success
jobs:
  description: The number of jobs that a change of version waits for.
  type: int
  returned: success
"""

import base64
import os
import socket
from pathlib import Path
from typing import Any

from ansible.module_utils.basic import AnsibleModule
from ansible_collections.larkpool.htcondor.plugins.module_utils import idtokens
from ansible_collections.larkpool.htcondor.plugins.module_utils.condor_files import (
    SITE_FILES,
    FileSet,
    is_installed,
    make_directory,
    write_file,
)
from ansible_collections.larkpool.htcondor.plugins.module_utils.condor_package import Package, unmask
from ansible_collections.larkpool.htcondor.plugins.module_utils.condor_pending import RECORD, Pending, lock_host
from ansible_collections.larkpool.htcondor.plugins.module_utils.condor_service import Service
from ansible_collections.larkpool.htcondor.plugins.module_utils.condor_tools import CondorError
from ansible_collections.larkpool.htcondor.plugins.module_utils.daemons import AGENT
from ansible_collections.larkpool.htcondor.plugins.module_utils.host_address import address_file
from ansible_collections.larkpool.htcondor.plugins.module_utils.network_rules import LIVE_FILE
from ansible_collections.larkpool.htcondor.plugins.module_utils.node_bandwidth import bandwidth_files
from ansible_collections.larkpool.htcondor.plugins.module_utils.packages import PackageError, package_manager

FEATURES = Path("/etc/larkpool/features")
KEY_OPTIONS = {
    idtokens.POOL_KEY: ("pool_key", "pool_signing_key"),
    idtokens.USER_KEY: ("user_key", "pool_user_signing_key"),
}


class PoolHost:
    def __init__(self, module: AnsibleModule) -> None:
        self.module, self.params = module, module.params
        self.changes: list[str] = []
        self.result: dict[str, Any] = {"needs": "", "jobs": 0, "files": {}, "machine": ""}

    def change(self, what: str) -> bool:
        """Notes a change, and says whether to make it."""
        self.changes.append(what)
        return not self.module.check_mode

    def converge(self) -> None:
        lock_host()
        if os.path.exists(LIVE_FILE) and not any(AGENT.environment in text for text in self.params["files"].values()):
            raise CondorError(
                "without job networking, new jobs would escape the rules that operators have set on this node:"
                " first lift those with network_policy (sdn_info lists them)"
            )
        self.result["features"] = sorted(path.name for path in FEATURES.glob("*"))
        if self.params["find_address"]:
            self.result["files"] = address_file(**self.params["find_address"])
        self.result["files"] |= bandwidth_files(self.params["files"].values())
        files = {**self.params["files"], **self.result["files"]}
        self.keys()
        self.package(files)
        if self.params["claims"]:
            self.token(files)

    def write_secret(self, path: Path, content: bytes) -> None:
        if self.change(f"write {path}"):
            service = Service()
            if service.running:
                pending = Pending.load(service)
                pending.reconfig = True
                pending.save(service)
            make_directory(path.parent, 0o700)
            write_file(path, content, 0o600)

    def protect(self, path: Path) -> None:
        status = path.stat()
        if (status.st_mode & 0o077 or status.st_uid) and self.change(f"restrict {path} to root"):
            os.chown(path, 0, 0)
            path.chmod(0o600)

    def keys(self) -> None:
        for name, (option, variable) in KEY_OPTIONS.items():
            path, given = idtokens.KEY_DIR / name, base64.b64decode(self.params[option] or "")
            present = path.read_bytes() if path.exists() else b""
            if name not in self.params["keys_needed"]:
                if present and name == idtokens.POOL_KEY:
                    self.module.warn(
                        f"{socket.gethostname()} is no central manager but has {path}, which can sign for a whole pool."
                        " Remove it once the central managers have their key."
                    )
            elif present:
                if given and given != present:
                    raise CondorError(
                        f"{variable} is not the key in {path}, and replacing a key voids every token that it signed."
                        " Correct or unset the variable or, to rotate the key, move that file away first"
                    )
                self.protect(path)
            elif given or name in self.params["keys_to_make"]:
                self.write_secret(path, given or idtokens.new_key())
            else:
                self.result["needs"] = "key"

    def package(self, files: dict[str, str]) -> None:
        wanted = self.params["package"]
        if not self.module.check_mode:
            unmask()  # after an interrupted installation
        if wanted["source"] == "none":
            if not is_installed():
                raise CondorError("HTCondor is not installed, and pool_package_source is none")
            return
        package = Package(package_manager(), **wanted)
        for path, text in package.system_files().items():
            self.change(f"{'write' if text else 'remove'} {path}")
        if not self.module.check_mode:
            package.write_system_files()
        installed = package.installed()
        if not package.is_wanted(installed, refresh=not self.module.check_mode):
            self.install(package, installed, files)
        elif not self.module.check_mode:
            self.record_version("")
        if package.needs_hold() and self.change("hold the package condor"):
            package.hold()

    def install(self, package: Package, installed: str, files: dict[str, str]) -> None:
        service, drain = Service(), self.params["drain_timeout"]
        what = f"install HTCondor {package.version}".rstrip() + (f" in place of {installed}" if installed else "")
        jobs = service.jobs() if drain is None else 0
        if not jobs and not self.module.check_mode:
            version = package.download()
            jobs = service.quiesce(drain) if service.running else 0
        if jobs:
            self.result["jobs"] = jobs
            if not self.module.check_mode:
                self.record_version(package.version)
            if drain is None:
                self.module.warn(
                    f"{socket.gethostname()} waits to {what}, as it runs {jobs} job(s)."
                    " Run this again when it is idle, or run larkpool.htcondor.roll."
                )
        elif self.change(what):
            was_running = service.running
            if was_running:
                service.stop()
            elif not installed:
                FileSet(files, SITE_FILES).swap()  # so that not even a reboot starts the daemons with stock security
            try:
                package.install(version)
            finally:
                if was_running:
                    service.start()
            self.record_version("")

    def record_version(self, version: str) -> None:
        if version or RECORD.exists():
            service = Service()
            pending = Pending.load(service)
            pending.version = version
            pending.save(service)

    def token(self, files: dict[str, str]) -> None:
        path, planned = idtokens.TOKEN_DIR / idtokens.HOST_TOKEN, self.params["claims"]
        knobs = FileSet(files, SITE_FILES).staged() if is_installed() else None
        machine = self.result["machine"] = (knobs["FULL_HOSTNAME"] if knobs else socket.gethostname()).lower()
        wanted = {"iss": planned["iss"], "scope": planned["scope"], "sub": f"{machine}@{planned['domain']}"}
        present = idtokens.claims_of(path.read_text(errors="replace")) if path.exists() else {}
        if self.params["token"]:
            self.write_secret(path, f"{self.params['token']}\n".encode())
        elif not self.params["renew_token"] and (wanted.items() <= present.items() or self.in_use(present, wanted)):
            self.protect(path)
        else:
            self.result.update(needs="token", claims=wanted)
            if self.module.check_mode:
                self.change(f"write {path}")

    def in_use(self, present: dict[str, Any], wanted: dict[str, str]) -> bool:
        """A host that loses a role keeps its token while that role's daemon is there to see its jobs out."""
        lost = set(str(present.get("scope", "")).split()) - set(wanted["scope"].split())
        return bool(lost) and present.get("iss") == wanted["iss"] and Service().jobs() > 0


def main() -> None:
    names = {"type": "list", "elements": "str", "default": [], "no_log": False}
    module = AnsibleModule(
        argument_spec={
            "files": {"type": "dict", "required": True},
            "package": {"type": "dict", "required": True},
            "find_address": {"type": "dict"},
            "claims": {"type": "dict"},
            "token": {"type": "str", "no_log": True},
            "renew_token": {"type": "bool", "default": False},
            "keys_needed": names,
            "keys_to_make": names,
            "pool_key": {"type": "str", "no_log": True},
            "user_key": {"type": "str", "no_log": True},
            "drain_timeout": {"type": "int"},
        },
        supports_check_mode=True,
    )
    host = PoolHost(module)
    try:
        host.converge()
    except (CondorError, PackageError, OSError) as error:
        module.fail_json(msg=str(error))
    diff = {"prepared": "\n".join(host.changes)} if host.changes else {}
    module.exit_json(changed=bool(host.changes), diff=diff, **host.result)


if __name__ == "__main__":
    main()
