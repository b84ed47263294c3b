"""A host's backup on the control node: ``HOST/TIME/manifest.json``, and each part in numbered pieces.

Each piece is a Vault file of its own, so memory stays flat and ``ansible-vault`` can read or rekey it.
"""

from __future__ import annotations

import contextlib
import hashlib
import json
import re
import shutil
import tempfile
import time
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from ansible.errors import AnsibleError
from ansible.parsing.vault import VaultLib, is_encrypted
from ansible_collections.larkpool.htcondor.plugins.module_utils.condor_files import make_directory, write_file
from ansible_collections.larkpool.htcondor.plugins.module_utils.condor_tools import CondorError

FORMAT = 1
MANIFEST = "manifest.json"

_TIME = re.compile(r"\d{8}T\d{6}Z")


def save(directory: Path, pool: str, parts: Mapping[str, Iterable[bytes]], vault: VaultLib | None) -> Path:
    """It gets its name only once it is whole."""
    make_directory(directory.parent, 0o700)
    make_directory(directory, 0o700)
    stage = Path(tempfile.mkdtemp(dir=directory, prefix=".unfinished-"))
    try:
        listed = {}
        for part, pieces in parts.items():
            digest, count = hashlib.sha256(), 0
            for count, piece in enumerate(pieces, 1):
                digest.update(piece)
                write_file(stage / _piece(part, count), vault.encrypt(piece) if vault else piece, 0o600)
            listed[part] = {"pieces": count, "sha256": digest.hexdigest()}
        manifest = {"format": FORMAT, "pool": pool, "parts": listed}
        write_file(stage / MANIFEST, json.dumps(manifest, indent=1).encode(), 0o600)
        return stage.rename(directory / time.strftime("%Y%m%dT%H%M%SZ", time.gmtime()))
    finally:
        shutil.rmtree(stage, ignore_errors=True)


class Backup:
    def __init__(self, directory: Path, wanted: str | None, pool: str, vault: VaultLib) -> None:
        times = sorted(path.name for path in directory.glob("*") if _TIME.fullmatch(path.name))
        if not times or (wanted and wanted not in times):
            others = f"; the newest are {', '.join(times[-3:])}" if times else ""
            raise CondorError(f"There is no backup in {directory / (wanted or '')}{others}.")
        self.path, self._vault = directory / (wanted or times[-1]), vault
        with self._reading(MANIFEST):
            manifest = json.loads((self.path / MANIFEST).read_bytes())
            if manifest["format"] != FORMAT:
                raise CondorError(
                    f"{self.path} has format {manifest['format']!r:.20}: restore it with a later Larkpool."
                )
            if manifest["pool"] != pool:
                raise CondorError(f"{self.path} is of the pool {manifest['pool']!r:.80}, not {pool}.")
            self.parts: dict[str, Any] = {
                name: (int(part["pieces"]), str(part["sha256"])) for name, part in manifest["parts"].items()
            }

    def digest(self, part: str) -> str:
        return self.parts[part][1]

    def pieces(self, part: str) -> Iterator[bytes]:
        """Raises, at the latest after the last one, if any is damaged."""
        digest = hashlib.sha256()
        for number in range(1, self.parts[part][0] + 1):
            with self._reading(name := _piece(part, number)):
                piece = (self.path / name).read_bytes()
                piece = self._vault.decrypt(piece) if is_encrypted(piece[:100]) else piece
            digest.update(piece)
            yield piece
        if digest.hexdigest() != self.digest(part):
            raise CondorError(f"The {part} in {self.path} is damaged: choose another with pool_restore_backup.")

    @contextlib.contextmanager
    def _reading(self, name: str) -> Iterator[None]:
        try:
            yield
        except AnsibleError:
            raise CondorError(
                f"{self.path / name} can't be decrypted: give the Vault password of the backup."
            ) from None
        except (OSError, ValueError, TypeError, KeyError, AttributeError):
            raise CondorError(f"{self.path / name} is missing or damaged: see pool_restore_backup.") from None


def _piece(part: str, number: int) -> str:
    return f"{part}.{number:06}"
