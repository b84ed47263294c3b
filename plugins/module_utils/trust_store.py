"""A host's copy of the pool's `Trust`: key files on a manager, and on access points too a ledger and its knobs."""

from __future__ import annotations

import os
from pathlib import Path

from ansible_collections.larkpool.htcondor.plugins.module_utils import idtokens
from ansible_collections.larkpool.htcondor.plugins.module_utils.condor_files import (
    CONFIG_DIR,
    REVOKED_FILE,
    make_directory,
    with_header,
    write_file,
)
from ansible_collections.larkpool.htcondor.plugins.module_utils.condor_pending import Pending
from ansible_collections.larkpool.htcondor.plugins.module_utils.condor_service import Service
from ansible_collections.larkpool.htcondor.plugins.module_utils.condor_tools import CondorError
from ansible_collections.larkpool.htcondor.plugins.module_utils.trust import Trust

LEDGER = Path("/var/lib/larkpool/trust.json")

_NAMED_KEYS = f"{idtokens.POOL_KEY}-{'[0-9a-f]' * 12}"


class Changes(list):
    """What a module did to a host's secrets or, in check mode, would do. It names them and never shows them."""

    def __init__(self, check_mode: bool) -> None:
        super().__init__()
        self.check_mode = check_mode

    def note(self, what: str) -> bool:
        """Says whether to go ahead."""
        self.append(what)
        return not self.check_mode

    def put(self, path: Path, content: bytes, mode: int = 0o600, reconfig: bool = True) -> None:
        """With no content, the file goes. The daemons' need to hear of it is recorded first."""
        if read(path) == content:
            if content and mode == 0o600:
                self.protect(path)
        elif self.note(f"{'write' if content else 'remove'} {path}"):
            if reconfig and (service := Service()).running:
                pending = Pending.load(service)
                pending.reconfig = True
                pending.save(service)
            if content:
                make_directory(path.parent, 0o700 if path.parent in (idtokens.KEY_DIR, idtokens.TOKEN_DIR) else 0o755)
                write_file(path, content, mode)
            else:
                path.unlink()

    def protect(self, path: Path) -> None:
        status = path.stat()
        if (status.st_mode & 0o077 or status.st_uid) and self.note(f"restrict {path} to root"):
            os.chown(path, 0, 0)
            path.chmod(0o600)

    def result(self) -> dict[str, object]:
        return {"changed": bool(self), "diff": {"prepared": "\n".join(self)} if self else {}}


def read(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except FileNotFoundError:
        return b""


def ledger() -> Trust:
    try:
        return Trust.loads(LEDGER.read_bytes()) if LEDGER.exists() else Trust()
    except CondorError as error:
        raise CondorError(f"{LEDGER}: {error}. If it is damaged, remove it and run site, which refills it") from None


def load() -> Trust:
    """A manager's copy."""
    trust = ledger()
    for key in filter(None, map(read, sorted(idtokens.KEY_DIR.glob(_NAMED_KEYS), key=os.path.getmtime))):
        trust = trust.with_key(key)
    # One that has no file under its own name was put there by hand, or is of a pool that has just been adopted.
    key = read(idtokens.KEY_DIR / idtokens.POOL_KEY)
    return trust.with_key(key, oldest=True) if key else trust


def save_ledger(trust: Trust, changes: Changes) -> None:
    changes.put(LEDGER, trust.public().dumps().encode(), reconfig=False)
    config = trust.config()
    changes.put(CONFIG_DIR / REVOKED_FILE, with_header(config).encode() if config else b"", 0o644)


def save_keys(trust: Trust, issuer: str, changes: Changes) -> None:
    """After the ledger, and in an order in which an interruption loses no live key."""
    files = trust.key_files()
    for name, key in files.items():
        changes.put(idtokens.KEY_DIR / name, key)
    for path in sorted(idtokens.KEY_DIR.glob(_NAMED_KEYS)):
        if path.name not in files:
            changes.put(path, b"")
    # With no token a daemon signs itself one, by the first key name that both ends have. Two that are called AP differ,
    # and so do two called POOL while one manager has retired a key and the next has yet to.
    path, claims = idtokens.TOKEN_DIR / idtokens.MANAGER_TOKEN, {"iss": issuer, "sub": "condor@password"}
    is_needed = len(trust.generations) > 1 or (idtokens.KEY_DIR / idtokens.USER_KEY).exists()
    wanted = [(kid, issuer) for kid in files] if is_needed else []
    present = idtokens.lines(read(path).decode(errors="replace"))
    if wanted != [(idtokens.key_id(token), idtokens.claims_of(token).get("iss")) for token in present]:
        changes.put(path, trust.tokens(claims).encode() if wanted else b"")
