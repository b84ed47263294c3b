"""Puts the guards on a host whose configuration names them, each as one file that Python runs, and takes them off."""

from __future__ import annotations

import inspect
import io
import sys
import zipfile
from pathlib import Path, PurePosixPath
from types import ModuleType

from ansible_collections.larkpool.htcondor.plugins.module_utils import condor_guard, had_guard, schedd_guard
from ansible_collections.larkpool.htcondor.plugins.module_utils.condor_files import make_directory, write_file

_GUARDS = {condor_guard.HAD_GUARD: had_guard, condor_guard.SCHEDD_GUARD: schedd_guard}
_SYSTEM_PYTHON = Path("/usr/bin/python3")


def _interpreter() -> str:
    """Ansible calls Python by a name with its version, which an upgrade of the distribution removes."""
    is_the_systems = _SYSTEM_PYTHON.exists() and _SYSTEM_PYTHON.samefile(sys.executable)
    return str(_SYSTEM_PYTHON) if is_the_systems else sys.executable


def program(module: ModuleType) -> bytes:
    """A zip application that is the same, byte for byte, for the same source."""
    sources = {"__main__.py": f"from {module.__name__} import main\nmain()\n"}
    for each in (module, condor_guard):
        path = PurePosixPath(each.__name__.replace(".", "/") + ".py")
        sources |= {f"{package}/__init__.py": "" for package in list(path.parents)[:-1]}
        sources[str(path)] = inspect.getsource(each)
    archive = io.BytesIO()
    with zipfile.ZipFile(archive, "w") as zipped:
        for name, source in sources.items():
            zipped.writestr(zipfile.ZipInfo(name), source)
    return f"#!{_interpreter()} -I\n".encode() + archive.getvalue()


def changes(named: set[str]) -> dict[Path, bytes | None]:
    """What to write, or with None remove, so that the host has just the guards at the paths ``named``."""
    wanted = {path: program(module) if str(path) in named else None for path, module in _GUARDS.items()}
    return {path: new for path, new in wanted.items() if new != (path.read_bytes() if path.exists() else None)}


def apply(found: dict[Path, bytes | None]) -> None:
    for path, content in found.items():
        if content is None:
            path.unlink()
        else:
            make_directory(path.parent)
            write_file(path, content, 0o755)
