"""Sends a daemon's source to the hosts that lack it."""

from __future__ import annotations

import base64
import hashlib
import io
import zipfile
from pathlib import Path
from typing import Any

from ansible.errors import AnsibleActionFail
from ansible.plugins.action import ActionBase
from ansible_collections.larkpool.htcondor.plugins.module_utils.daemons import AGENT, DAEMONS

_COLLECTION = Path(__file__).resolve().parents[2]
_SUFFIXES = {".py", ".sh", ".lock"}


def _sources(daemon: str) -> dict[str, bytes]:
    """A daemon's files, by their path below the directory on `sys.path`."""
    package, shared = _COLLECTION / "src/larkpool", _COLLECTION / "plugins/module_utils"
    if not (package / daemon).is_dir():
        raise AnsibleActionFail(f"this copy of the collection lacks a daemon's source: there is no {package / daemon}")
    paths = {
        f"larkpool/{path.relative_to(package)}": path
        for path in package.rglob("*")
        if path.suffix in _SUFFIXES and path.relative_to(package).parts[0] in (daemon, "shared", "__init__.py")
    }
    for path in shared.rglob("*.py"):
        paths[f"ansible_collections/larkpool/htcondor/{path.relative_to(_COLLECTION)}"] = path
    return {name: paths[name].read_bytes() for name in sorted(paths)}


def _bundle(sources: dict[str, bytes]) -> str:
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in sources.items():
            archive.writestr(name, content)
    return base64.b64encode(buffer.getvalue()).decode()


class ActionModule(ActionBase):
    def run(self, tmp: str | None = None, task_vars: dict[str, Any] | None = None) -> dict[str, Any]:
        super().run(tmp, task_vars)
        daemon = self._task.args.get("daemon", AGENT.name)
        if daemon not in DAEMONS:
            raise AnsibleActionFail(f"daemon is {daemon!r}: choose from {', '.join(DAEMONS)}")
        sources = _sources(daemon)
        digest = hashlib.sha256()
        for name, content in sources.items():
            digest.update(f"{name}\0{len(content)}\0".encode() + content)

        def call(**extra: str) -> dict[str, Any]:
            arguments = {**self._task.args, "release": digest.hexdigest()[:16], **extra}
            return dict(self._execute_module("larkpool.htcondor.daemon_env", arguments, task_vars=task_vars))

        try:
            result = call()
            return call(bundle=_bundle(sources)) if result.get("needs_bundle") else result
        finally:
            self._remove_tmp_path(self._connection._shell.tmpdir)
