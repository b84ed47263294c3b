"""A set of files in HTCondor's config.d: how it differs from the host's, what HTCondor would make of it, the swap."""

from __future__ import annotations

import fnmatch
import os
import re
import stat
import subprocess
import tempfile
from collections.abc import Mapping
from pathlib import Path

from ansible_collections.larkpool.htcondor.plugins.module_utils.condor_tools import CondorError

ROOT_CONFIG = Path("/etc/condor/condor_config")
CONFIG_DIR = Path("/etc/condor/config.d")
SITE_FILES = "*-larkpool-*.conf"
HEADER = "# Written by Larkpool, which overwrites edits.\n"

# Files that hold a running host in a passing state. They are no part of its configuration.
GATE_FILE = "zzz-larkpool.gate"
HELD_FILE = "zzz-larkpool.held"
# Follows from the managers' ledger and not from the inventory, so its name keeps it from being pruned.
REVOKED_FILE = "zz-larkpool.revoked"

_FILE_NAME = re.compile(r"[A-Za-z0-9][\w.-]{0,200}", re.A)
_SKIPPED_SUFFIXES = (".rpmsave", ".rpmnew", ".dpkg-old", ".dpkg-dist", ".cfsaved")
_DUMPED = re.compile(r"^([\w.]+) (?:= ?(.*?)$|@=(\w+)\n(.*?)\n@\3$)(?:\n # at: ([^,\n]*))?", re.M | re.S)


class Knobs(dict):
    """Expanded values by upper-case name, with the file that set each one last."""

    def __init__(self, dump: str = "") -> None:
        found = _DUMPED.findall(dump)
        super().__init__((name.upper(), line or block) for name, line, _, block, _ in found)
        self.sources = {name.upper(): os.path.basename(source) for name, _, _, _, source in found}

    def words(self, name: str) -> list[str]:
        return self.get(name, "").replace(",", " ").split()

    @property
    def daemons(self) -> set[str]:
        return {daemon.upper() for daemon in self.words("DAEMON_LIST")}


def is_site_file(name: str) -> bool:
    return name == REVOKED_FILE or fnmatch.fnmatchcase(name, SITE_FILES)


def is_installed() -> bool:
    return ROOT_CONFIG.exists() and os.path.exists("/usr/sbin/condor_master")


def write_file(path: Path, content: bytes, mode: int = 0o644) -> None:
    """Replaces a file in one step, durably. HTCondor skips the temporary one, whose name starts with a dot."""
    descriptor, temporary = tempfile.mkstemp(dir=path.parent, prefix=".larkpool-")
    try:
        with open(descriptor, "wb") as file:
            file.write(content)
            file.flush()
            os.fchmod(descriptor, mode)
            os.fsync(descriptor)
        os.replace(temporary, path)
    except BaseException:
        os.unlink(temporary)
        raise


def read_knobs(root: Path = ROOT_CONFIG) -> Knobs:
    done = subprocess.run(
        ["condor_config_val", "-dump", "-expand", "-verbose"],
        env={**os.environ, "CONDOR_CONFIG": str(root)},
        capture_output=True,
        encoding="utf-8",
        errors="replace",
        check=False,
    )
    if done.returncode:
        raise CondorError(f"HTCondor can't read the configuration: {' '.join((done.stderr or done.stdout).split())}")
    return Knobs(done.stdout)


class FileSet:
    """``files`` maps a name to its text, or to None if it must not exist. Other files that match ``prune`` go."""

    def __init__(self, files: Mapping[str, str | None], prune: str = "", directory: Path = CONFIG_DIR) -> None:
        self.directory = directory
        for name in files:
            if not _FILE_NAME.fullmatch(name) or name.endswith((GATE_FILE, HELD_FILE, *_SKIPPED_SUFFIXES)):
                raise CondorError(f"{name!r} can't name a file in config.d: use letters, digits, '.', '-' and '_'")
        wanted = {name: text if text is None else with_header(text) for name, text in files.items()}
        present = sorted(path.name for path in directory.glob("[!.]*") if path.is_file())
        for name in fnmatch.filter(present, prune):
            if self._is_ours(name) and name not in (GATE_FILE, HELD_FILE, REVOKED_FILE):
                wanted.setdefault(name, None)
        self.changes: dict[str, tuple[str | None, str | None]] = {}
        for name, text in sorted(wanted.items()):
            old = self._read(name) if name in present else None
            if old is not None and not self._is_ours(name):
                raise CondorError(f"{directory / name} was not written by Larkpool: choose another name, or remove it")
            if old != text or (old is not None and not self._has_our_permissions(name)):
                self.changes[name] = (old, text)

    def _read(self, name: str) -> str:
        return (self.directory / name).read_bytes().decode(errors="replace")

    def _is_ours(self, name: str) -> bool:
        return is_site_file(name) or self._read(name).startswith(HEADER)

    def _has_our_permissions(self, name: str) -> bool:
        status = (self.directory / name).lstat()
        return status.st_mode == stat.S_IFREG | 0o644 and status.st_uid == os.geteuid()

    def diff(self) -> list[dict[str, str]]:
        return [
            {"before_header": path, "after_header": path, "before": old or "", "after": new or ""}
            for path, (old, new) in ((str(self.directory / name), texts) for name, texts in self.changes.items())
        ]

    def staged(self) -> Knobs:
        """What HTCondor would read after the swap, the other files of the host included."""
        with tempfile.TemporaryDirectory(prefix="larkpool-") as temporary:
            stage, root = Path(temporary, "config.d"), Path(temporary, "condor_config")
            stage.mkdir()
            for path in self.directory.glob("[!.]*"):
                if path.name not in (*self.changes, GATE_FILE, HELD_FILE):
                    (stage / path.name).symlink_to(path)
            for name, (_, text) in self.changes.items():
                if text is not None:
                    (stage / name).write_bytes(text.encode())
            live = ROOT_CONFIG.read_bytes()
            if bytes(self.directory) not in live:
                raise CondorError(f"{ROOT_CONFIG} doesn't read {self.directory}: name it there in LOCAL_CONFIG_DIR")
            prologue = f"CONFIG_ROOT = {ROOT_CONFIG.parent}\n".encode()
            root.write_bytes(prologue + live.replace(bytes(self.directory), bytes(stage)))
            try:
                knobs = read_knobs(root)
            except CondorError as error:
                raise CondorError(str(error).replace(str(stage), str(self.directory))) from None
            for name, value in knobs.items():
                knobs[name] = value.replace(str(stage), str(self.directory))
            return knobs

    def swap(self) -> None:
        """Writes before it removes, and last files first, so that a guard is there before what it guards."""
        make_directory(self.directory)
        for name, (_, text) in reversed(self.changes.items()):
            if text is not None:
                write_file(self.directory / name, text.encode())
        for name, (_, text) in self.changes.items():
            if text is None:
                (self.directory / name).unlink()


def with_header(text: str) -> str:
    return text if text.startswith(HEADER) else HEADER + text


def make_directory(path: Path, mode: int = 0o755) -> None:
    """With that mode whatever the umask, since users' tools read the configuration too."""
    if not path.is_dir():
        make_directory(path.parent)
        path.mkdir(exist_ok=True)
        path.chmod(mode)
