"""Moves a host's keys, accountant and queue between it and a backup, a piece at a time."""

from __future__ import annotations

import base64
import json
from collections.abc import Iterator
from typing import Any

from ansible.parsing.vault import VaultLib, VaultSecretsContext
from ansible_collections.larkpool.htcondor.plugins.module_utils.condor_tools import CondorError
from ansible_collections.larkpool.htcondor.plugins.module_utils.trust import Trust
from ansible_collections.larkpool.htcondor.plugins.plugin_utils import backups, key_operations
from ansible_collections.larkpool.htcondor.plugins.plugin_utils.key_action import KeyAction
from ansible_collections.larkpool.htcondor.plugins.plugin_utils.model import ACCESS_POINTS

KEYS, ACCOUNTANT, QUEUE = "keys", "accountant", "queue"


class ActionModule(KeyAction):
    def act(self) -> dict[str, Any]:
        choices = ["backup", "restore_keys", "restore_state"]
        _, args = self.validate_argument_spec({"operation": {"required": True, "choices": choices}})
        self.is_manager = self.name in self.managers
        held = {KEYS: True, ACCOUNTANT: self.is_manager, QUEUE: ACCESS_POINTS in self.variables["group_names"]}
        self.parts = [part for part, here in held.items() if here and part in self.option("pool_backup_parts")]
        self.home, self.pool = self.directory("pool_backup_dir") / self.name, self.plan()["security"]["issuer"]
        self.vault = VaultLib(VaultSecretsContext.current().secrets)
        self.overwrite = self.name.lower() in map(str.lower, self.option("pool_restore_overwrite"))
        return getattr(self, args["operation"])() if self.parts else {"report": "It has none of those parts."}

    def step(self, step: str, **args: Any) -> dict[str, Any]:
        return self.call("pool_state", step=step, **args)

    def backup(self) -> dict[str, Any]:
        encrypt = self.option("pool_backup_encrypt")
        if encrypt and not self.vault.secrets:
            raise CondorError(
                "A backup holds the pool's keys, and jobs' secrets. Give a Vault password to encrypt it with, as by"
                " --ask-vault-pass, or add -e pool_backup_encrypt=false."
            )
        found = self.step("look")
        trust = Trust.loads(found["trust"])
        if not found["in_use"] or not (trust.keys if self.is_manager else found["user_key"]):
            raise CondorError(
                f"{self.name} has no HTCondor or no key, and an empty backup would hide the last good one."
            )
        if self._task.check_mode:
            return {"changed": True, "report": f"Saved {', '.join(self.parts)} in {self.home}."}
        keys = {"trust": (trust if self.is_manager else trust.public()).dumps(), "user_key": found["user_key"]}
        parts = {part: [json.dumps(keys).encode()] if part == KEYS else self.pull(part) for part in self.parts}
        path = backups.save(self.home, self.pool, parts, self.vault if encrypt else None)
        return {"changed": True, "report": f"Saved {', '.join(self.parts)} in {path}."}

    def pull(self, part: str) -> Iterator[bytes]:
        piece, offset = self.step("read", part=part, spool=self.option("pool_backup_spool")), 0
        while True:
            yield (data := base64.b64decode(piece["data"]))
            if not piece["more"]:
                return
            offset += len(data)
            piece = self.step("read", file=piece["file"], offset=offset)

    def open(self) -> tuple[backups.Backup, dict[str, Any], list[str]]:
        """The backup, what the host has, and the archives that it lacks."""
        backup = backups.Backup(self.home, self.option("pool_restore_backup"), self.pool, self.vault)
        if missing := [part for part in self.parts if part not in backup.parts]:
            raise CondorError(f"{backup.path} has no {missing[0]}: see pool_restore_backup and pool_backup_parts.")
        found = self.step("look")

        def is_done(part: str) -> bool:
            return (
                not self.overwrite and found["in_use"].get(part) and found["restored"].get(part) == backup.digest(part)
            )

        return backup, found, [part for part in self.parts if part != KEYS and not is_done(part)]

    def restore_keys(self) -> dict[str, Any]:
        """Every check comes first, that of the archives too, so that a refusal changes nothing."""
        backup, found, archives = self.open()
        in_use = [what for part in archives if (what := found["in_use"].get(part))]
        for part in archives:
            sum(map(len, backup.pieces(part)))
        if KEYS in self.parts:
            saved, live = json.loads(b"".join(backup.pieces(KEYS))), Trust.loads(found["trust"])
            survey, old = self.survey(), Trust.loads(saved["trust"])
            trust = key_operations.restored(old, live, survey) if self.is_manager else live.merged(old).public()
            in_use += ["another pool key"] * (self.is_manager and old.is_stranger(live.merged(survey.trust)))
            in_use += ["another key for users' tokens"] * bool(
                saved["user_key"] and found["user_key"] not in ("", saved["user_key"])
            )
        if in_use and not self.overwrite:
            raise CondorError(
                f"Nothing was changed, as {self.name} has {' and '.join(in_use)}. Leave it out with --limit, or have"
                f" that set aside with -e pool_restore_overwrite={self.name}."
            )
        if archives and found["jobs"]:
            raise CondorError(
                f"Nothing was changed: HTCondor must stop on {self.name}, which runs {found['jobs']} job(s)."
            )
        if KEYS not in self.parts:
            return {"report": ""}
        result = self.step("put_keys", data=json.dumps({**saved, "trust": trust.dumps()}), issuer=self.pool)
        both = " The pool now has two keys: finish with larkpool.htcondor.rotate_key." if trust.rotating else ""
        return {"changed": result["changed"], "report": f"Has the keys of {backup.path}.{both}"}

    def restore_state(self) -> dict[str, Any]:
        backup, _, archives = self.open()
        aside = [] if self._task.check_mode else [self.push(backup, part) for part in archives]
        done = f"Restored the {' and '.join(archives)} from {backup.path}." if archives else "Nothing else to restore."
        kept = f" What was there is in {', '.join(filter(None, aside))} on the host." if any(aside) else ""
        return {"changed": bool(archives), "report": f"{done}{kept} Now run site."}

    def push(self, backup: backups.Backup, part: str) -> str:
        file = ""
        for piece in backup.pieces(part):
            file = self.step("write", file=file, data=base64.b64encode(piece).decode())["file"]
        return self.step("put_state", part=part, file=file, digest=backup.digest(part), overwrite=self.overwrite)[
            "aside"
        ]
