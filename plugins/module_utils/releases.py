"""The daemons' virtual environments on a host: ``releases/NAME``, and the link ``current`` to one of them.

A release never changes once it is built. A new one is built beside it and becomes current in one rename.
"""

from __future__ import annotations

import fcntl
import hashlib
import io
import json
import os
import shutil
import subprocess
import tempfile
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

MANIFEST = "manifest.json"
IN_USE = "in-use"
_PYTHONS = ["/usr/bin/python3", *(f"python3.{minor}" for minor in range(11, 30))]
_DESCRIBE = """
import glob, json, os, sys, sysconfig
places = sysconfig.get_config_var("WHEEL_PKG_DIR") or "", sysconfig.get_path("stdlib") + "/ensurepip/_bundled"
pips = [wheel for place in places if place for wheel in sorted(glob.glob(place + "/pip-*.whl"), reverse=True)]
print(json.dumps({"path": os.path.realpath(sys.executable), "version": sys.version_info[:2], "pips": pips}))
"""


class ReleaseError(Exception):
    """A release could not be built. The current one is as it was."""


def _run(purpose: str, *command: str | Path, env: dict[str, str] | None = None) -> str:
    done = subprocess.run(command, capture_output=True, text=True, cwd="/", env={**os.environ, **(env or {})})
    if done.returncode:
        raise ReleaseError(f"could not {purpose}: {(done.stderr or done.stdout).strip()[-1500:]}")
    return done.stdout


def _find_python(wanted: str | None) -> dict[str, Any]:
    found = [path for path in map(shutil.which, [wanted] if wanted else _PYTHONS) if path]
    without_pip = None
    for path in found:
        python = json.loads(_run(f"run {path}", path, "-I", "-c", _DESCRIBE))
        if python["version"] >= [3, 11]:
            if python["pips"]:
                return dict(python)
            without_pip = without_pip or python
    if without_pip:
        raise ReleaseError(
            f"{without_pip['path']} has no pip to fill a virtual environment with:"
            f" install the package python3.{without_pip['version'][1]}-venv"
        )
    raise ReleaseError(
        f"the daemons need Python 3.11 or newer, and {f'{wanted} is not that' if wanted else 'this host has none'}:"
        " install python3.11 (EL9) or python3.11-venv (Ubuntu 22.04)"
    )


def _fingerprints(release: Path) -> dict[str, str]:
    """The owner, mode and content of everything in a release."""
    found = {}
    for path in (release, *release.rglob("*")):
        status = path.lstat()
        if path.is_symlink():
            content = os.readlink(path)
        else:
            content = hashlib.sha256(path.read_bytes()).hexdigest() if path.is_file() else ""
        found[str(path.relative_to(release))] = f"{status.st_uid} {status.st_mode:o} {content}"
    found.pop(MANIFEST, None)
    return found


def _flush(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def _install_dependencies(release: Path, pip: str, wheelhouse: str | None, index_url: str | None) -> None:
    source = ["--no-index", "--find-links", wheelhouse] if wheelhouse else []
    origin = wheelhouse or "the package index (without one, set a wheelhouse)"
    (release / "deps").mkdir()
    if not (lock := next(release.glob("src/larkpool/*/requirements.lock"), None)):
        return
    # Python compiles a module twice when it imports it from a zip file.
    with tempfile.TemporaryDirectory(dir=release) as unpacked:
        zipfile.ZipFile(pip).extractall(unpacked)
        _run(
            f"install the daemons' dependencies from {origin}",
            *(f"{release}/bin/python", "-IB", f"{unpacked}/pip", "install", *source),
            *("--require-hashes", "--only-binary=:all:", "--no-deps", "--no-compile", "--no-cache-dir", "--no-input"),
            *("--disable-pip-version-check", "--retries=2", "--target", f"{release}/deps"),
            *("--requirement", lock),
            env={"PIP_INDEX_URL": index_url} if index_url else None,
        )


def _fill(release: Path, bundle: bytes, python: dict[str, Any], wheelhouse: str | None, index_url: str | None) -> None:
    _run("create a virtual environment", python["path"], "-I", "-m", "venv", "--without-pip", release)
    zipfile.ZipFile(io.BytesIO(bundle)).extractall(release / "src")
    for path in (release / "src").rglob("*"):
        if path.is_file() and path.read_bytes().startswith(b"#!"):
            path.chmod(0o755)
    _install_dependencies(release, python["pips"][0], wheelhouse, index_url)
    directories = (release / "src", release / "deps")
    _run("compile the daemons", release / "bin/python", "-I", "-m", "compileall", "-q", "-j2", *directories)
    (release / IN_USE).touch()
    # Real paths, so that a daemon started through `current` goes on importing from its own release after a swap.
    # Its read lock tells `prune` that the release is in use, and only root can take a lock that blocks it.
    (release / f"lib/python3.{python['version'][1]}/site-packages/larkpool.pth").write_text(
        f"import fcntl, os; fcntl.lockf(os.open({str(release / IN_USE)!r}, os.O_RDONLY), fcntl.LOCK_SH)\n"
        f"{release}/src\n{release}/deps\n"
    )


def _in_use(release: Path) -> bool:
    try:
        with open(release / IN_USE, "r+") as file:
            fcntl.lockf(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except FileNotFoundError:
        return False
    except BlockingIOError:
        return True
    return False


class Releases:
    def __init__(self, root: str) -> None:
        self.root = Path(root)
        self.current = self.root / "current"
        self._store = self.root / "releases"

    def manifest(self) -> dict[str, Any]:
        """What the current release was built from. Empty if there is none."""
        try:
            return dict(json.loads((self.current / MANIFEST).read_text()))
        except (OSError, ValueError):
            return {}

    def faults(self, release: str, python: str | None) -> list[str]:
        """Why the current release is not the wanted one. Empty if it is."""
        manifest = self.manifest()
        if not manifest:
            return ["no release is installed"]
        if manifest["release"] != release:
            return ["the daemons' source or dependencies changed"]
        if manifest["python"] != python or not (self.current / "bin/python").exists():
            return ["the interpreter changed"]
        built, found = manifest["files"], _fingerprints(self.current.resolve())
        edited = sorted(name for name in {*built, *found} if built.get(name) != found.get(name))
        return [f"{name} was changed on the host" for name in edited]

    def install(
        self, release: str, bundle: bytes, python: str | None, wheelhouse: str | None, index_url: str | None
    ) -> None:
        if wheelhouse and not os.path.isdir(wheelhouse):
            raise ReleaseError(f"the wheelhouse {wheelhouse} is not a directory on this host")
        interpreter = _find_python(python)
        os.umask(0o022)
        self._store.mkdir(parents=True, exist_ok=True)
        with self._locked():
            previous = self.current.resolve()
            new = Path(tempfile.mkdtemp(prefix=f"{release}-", dir=self._store.resolve()))
            try:
                new.chmod(0o755)
                _fill(new, bundle, interpreter, wheelhouse, index_url)
                manifest = {"release": release, "python": python, "files": _fingerprints(new)}
                (new / MANIFEST).write_text(json.dumps(manifest))
                for path in (*new.rglob("*"), new):
                    if not path.is_symlink():
                        _flush(path)
                (new / "link").symlink_to(f"releases/{new.name}")
                (new / "link").replace(self.current)
            except BaseException:
                shutil.rmtree(new)
                raise
            _flush(self.root)
            # A process that is starting this instant may not have locked the previous release yet.
            for old in self.unused():
                if old not in (new, previous):
                    shutil.rmtree(old)

    def all(self) -> list[Path]:
        return sorted(self._store.resolve().glob("*"))

    def unused(self) -> list[Path]:
        return [release for release in self.all() if not _in_use(release)]

    def remove(self) -> None:
        """Remove the link and every release that no process uses."""
        with self._locked():
            self.current.unlink(missing_ok=True)
            for release in self.unused():
                shutil.rmtree(release)
            if not self.all():
                shutil.rmtree(self._store, ignore_errors=True)
                (self.root / ".lock").unlink()
                if not any(self.root.iterdir()):
                    self.root.rmdir()

    @contextmanager
    def _locked(self) -> Iterator[None]:
        with open(os.open(self.root / ".lock", os.O_WRONLY | os.O_CREAT, 0o600), "w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            yield
