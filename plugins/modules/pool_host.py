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
  lifetime: {description: Seconds that the token should be good for. V(0) is for ever., type: int, default: 0}
  flock_tokens: {description: The tokens that other pools have given this host., type: str, default: ""}
  issuer: {description: The pool's name., type: str, required: true}
  trust: {description: "The keys and revocations of other hosts, in JSON, once they are asked.", type: str}
  others:
    description: Who else has the revocations, V(managers), V(access_points) or both.
    type: list
    elements: str
    default: []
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
  description: What a central manager must still supply, V(token), V(key), V(ledger) or nothing.
  type: str
  returned: success
can_wait:
  description: Whether the host works without that, so that a manager that is down is no error.
  type: bool
  returned: success
is_new:
  description: Whether the host has never had what it needs.
  type: bool
  returned: when something is needed
digest:
  description: Of the host's keys and revocations. Equal on managers that agree.
  type: str
  returned: on access points, and when a key is needed
bars_hosts:
  description: Whether its record shuts any host out.
  type: bool
  returned: on managers and access points
configured:
  description: Whether the host has Larkpool's configuration.
  type: bool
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
import time
from pathlib import Path
from typing import Any

from ansible.module_utils.basic import AnsibleModule
from ansible_collections.larkpool.htcondor.plugins.module_utils import idtokens, trust_store
from ansible_collections.larkpool.htcondor.plugins.module_utils.condor_files import (
    CONFIG_DIR,
    SITE_FILES,
    FileSet,
    is_installed,
)
from ansible_collections.larkpool.htcondor.plugins.module_utils.condor_package import Package, unmask
from ansible_collections.larkpool.htcondor.plugins.module_utils.condor_pending import RECORD, Pending, lock_host
from ansible_collections.larkpool.htcondor.plugins.module_utils.condor_service import Service
from ansible_collections.larkpool.htcondor.plugins.module_utils.condor_tools import CondorError
from ansible_collections.larkpool.htcondor.plugins.module_utils.daemons import AGENT
from ansible_collections.larkpool.htcondor.plugins.module_utils.host_address import address_file
from ansible_collections.larkpool.htcondor.plugins.module_utils.network_rules import LIVE_FILE
from ansible_collections.larkpool.htcondor.plugins.module_utils.node_bandwidth import bandwidth_files
from ansible_collections.larkpool.htcondor.plugins.module_utils.outside_claims import closing_files
from ansible_collections.larkpool.htcondor.plugins.module_utils.packages import PackageError, package_manager
from ansible_collections.larkpool.htcondor.plugins.module_utils.trust import Trust, strangers

FEATURES = Path("/etc/larkpool/features")


class PoolHost:
    def __init__(self, module: AnsibleModule) -> None:
        self.module, self.params = module, module.params
        self.changes = trust_store.Changes(module.check_mode)
        self.result: dict[str, Any] = {"needs": "", "can_wait": False, "jobs": 0, "files": {}, "machine": ""}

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
        self.result["files"] |= closing_files(self.params["files"])
        files = {**self.params["files"], **self.result["files"]}
        self.keys()
        self.package(files)
        if self.params["claims"]:
            self.token(files)
        self.changes.put(idtokens.TOKEN_DIR / idtokens.FLOCK_TOKEN, self.params["flock_tokens"].encode())
        self.result["configured"] = any(CONFIG_DIR.glob(SITE_FILES))

    def keys(self) -> None:
        heard = None if self.params["trust"] is None else Trust.loads(self.params["trust"])
        if idtokens.USER_KEY in self.params["keys_needed"]:
            self.user_key()
        if idtokens.POOL_KEY in self.params["keys_needed"]:
            self.pool_keys(heard)
            return
        if found := sorted(idtokens.KEY_DIR.glob(f"{idtokens.POOL_KEY}*")):
            self.module.warn(
                f"{socket.gethostname()} is no central manager but has {', '.join(map(str, found))}, which can sign for"
                " a whole pool. Remove that once the central managers have their key."
            )
        if idtokens.USER_KEY not in self.params["keys_needed"]:
            return
        ledger = trust_store.ledger().merged(heard or Trust())
        self.result.update(bars_hosts=bool(ledger.barred_machines()), digest=ledger.digest())
        if heard:
            trust_store.save_ledger(ledger, self.changes)
        elif ledger.barred_machines():
            # It may have been down when one of them was admitted again.
            self.result.update(needs="ledger", can_wait=True, is_new=False)

    def user_key(self) -> None:
        path, given = idtokens.KEY_DIR / idtokens.USER_KEY, base64.b64decode(self.params["user_key"] or "")
        present = trust_store.read(path)
        if present and given and given != present:
            raise CondorError(
                f"pool_user_signing_key is not the key in {path}, and replacing a key voids every token that it signed."
                " Correct or unset the variable or, to rotate the key, move that file away first"
            )
        self.changes.put(path, present or given or idtokens.new_key())

    def pool_keys(self, heard: Trust | None) -> None:
        trust, given, others = (
            trust_store.load(),
            base64.b64decode(self.params["pool_key"] or ""),
            self.params["others"],
        )
        if heard and trust.is_stranger(heard):
            raise CondorError(strangers(socket.gethostname(), "another"))
        trust, is_new = trust.merged(heard or Trust()), not trust_store.LEDGER.exists()
        must_ask = not heard and ("managers" in others or (is_new and bool(others)))
        if not trust.keys and (given or idtokens.POOL_KEY in self.params["keys_to_make"]):
            trust = trust.with_key(given or idtokens.new_key())
        # One that is behind may learn of the key in Vault from the others.
        unknown = bool(given) and idtokens.key_name(given) not in trust.keys
        if unknown and not (must_ask and "managers" in others and not self.module.check_mode):
            raise CondorError(
                f"pool_signing_key is not the key in {idtokens.KEY_DIR}. Correct or unset the variable or, to change to"
                " that key without cutting a host off, run larkpool.htcondor.rotate_key"
            )
        if not (must_ask and is_new):
            trust_store.save_ledger(trust, self.changes)
        if trust.keys:
            trust_store.save_keys(trust, self.params["issuer"], self.changes)
        if must_ask or not trust.keys:
            digest = "" if is_new or unknown else trust.digest()
            self.result.update(needs="key", can_wait=bool(trust.keys), is_new=is_new, digest=digest)
        self.result["bars_hosts"] = bool(trust.barred_machines())
        if trust.rotating:
            self.module.warn("The pool's old key is still in force: finish with larkpool.htcondor.rotate_key.")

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
            self.changes.note(f"{'write' if text else 'remove'} {path}")
        if not self.module.check_mode:
            package.write_system_files()
        installed = package.installed()
        if not package.is_wanted(installed, refresh=not self.module.check_mode):
            self.install(package, installed, files)
        elif not self.module.check_mode:
            self.record_version("")
        if package.needs_hold() and self.changes.note("hold the package condor"):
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
        elif self.changes.note(what):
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
        present, now = idtokens.claims_of(trust_store.read(path).decode(errors="replace")), time.time()
        if self.params["token"]:
            self.changes.put(path, self.params["token"].encode())
            return
        fits = wanted.items() <= present.items()
        works = (fits or self.in_use(present, wanted)) and not idtokens.has_lapsed(present, now)
        works = works and not self.params["renew_token"]
        if works:
            self.changes.protect(path)
        is_due = idtokens.is_due(present, self.params["lifetime"], now) or present.get("host") != planned["host"]
        if not works or (fits and is_due):
            self.result.update(needs="token", claims=wanted, can_wait=works, is_new=not path.exists())
            if self.module.check_mode:
                self.changes.note(f"write {path}")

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
            "lifetime": {"type": "int", "default": 0},
            "flock_tokens": {"type": "str", "default": "", "no_log": True},
            "issuer": {"type": "str", "required": True},
            "trust": {"type": "str", "no_log": True},
            "others": names,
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
    module.exit_json(**host.changes.result(), **host.result)


if __name__ == "__main__":
    main()
