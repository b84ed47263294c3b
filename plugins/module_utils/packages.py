"""The operating system's packages, through apt or dnf, with no facts and no Python bindings."""

from __future__ import annotations

import os
import shlex
import shutil
import subprocess
from collections.abc import Sequence
from pathlib import Path


class PackageError(Exception):
    pass


def os_release() -> dict[str, str]:
    words = shlex.split(Path("/etc/os-release").read_text(), comments=True)
    return dict(word.split("=", 1) for word in words if "=" in word)


def _run(*command: str, check: bool = True, stdin: str = "") -> str:
    # Ubuntu's needrestart would restart every service that uses an upgraded library.
    quiet = {"DEBIAN_FRONTEND": "noninteractive", "NEEDRESTART_SUSPEND": "1", "LC_ALL": "C"}
    done = subprocess.run(
        command, input=stdin, env={**os.environ, **quiet}, capture_output=True, errors="replace", check=False
    )
    if check and done.returncode:
        raise PackageError(f"`{' '.join(command)}` failed: {f'{done.stdout[-700:]} {done.stderr[-1000:]}'.strip()}")
    return done.stdout


class Apt:
    name = "apt"

    def installed(self, packages: Sequence[str]) -> dict[str, str]:
        """The version of each one that is fully installed."""
        rows = _run("dpkg-query", "-Wf", "${Package} ${db:Status-Status} ${Version}\n", *packages, check=False)
        return {row[0]: row[2] for row in map(str.split, rows.splitlines()) if row[1] == "installed"}

    def refresh(self) -> None:
        # One dead repository of the site's must not stop the rest; a package that is missing fails later.
        _run("apt-get", "update", check=False)

    def available(self, package: str) -> list[str]:
        rows = [line.split("|") for line in _run("apt-cache", "madison", package).splitlines()]
        return [row[1].strip() for row in rows if row[2].endswith("Packages")]

    def install(self, packages: Sequence[str], version: str = "", *, download_only: bool = False) -> None:
        options = ["-y", "--no-install-recommends", "--no-remove", "-oDPkg::Lock::Timeout=300"]
        options += ["-oDPkg::Options::=--force-confdef", "-oDPkg::Options::=--force-confold"]
        options += ["--allow-downgrades", "--allow-change-held-packages"] if version else []
        options += ["--download-only"] if download_only else []
        _run("apt-get", "install", *options, *(f"{name}={version}" if version else name for name in packages))

    def is_held(self, package: str) -> bool:
        return _run("dpkg-query", "-Wf", "${db:Status-Want}", package, check=False) == "hold"

    def hold(self, package: str) -> None:
        _run("dpkg", "--set-selections", stdin=f"{package} hold\n")


class Dnf:
    name = "dnf"

    def installed(self, packages: Sequence[str]) -> dict[str, str]:
        rows = _run("rpm", "-q", "--qf", "%{NAME} %{VERSION}-%{RELEASE}\n", *packages, check=False)
        return {row[0]: row[1] for row in map(str.split, rows.splitlines()) if len(row) == 2}

    def refresh(self) -> None:
        _run("dnf", "-y", "makecache", check=False)

    def available(self, package: str) -> list[str]:
        return _run("dnf", "-qy", "repoquery", "--qf", "%{version}-%{release}\n", package).split()

    def install(self, packages: Sequence[str], version: str = "", *, download_only: bool = False) -> None:
        # EPEL's packages, which HTCondor's need, depend on this repository, and it is off by default.
        builder = "codeready-builder-for-rhel-*-rpms" if os_release().get("ID") == "rhel" else "*crb"
        options = ["-y", "--setopt=install_weak_deps=False", f"--enablerepo={builder}"]
        options += ["--downloadonly"] if download_only else []
        _run("dnf", "install", *options, *(f"{name}-{version}" if version else name for name in packages))


def package_manager() -> Apt | Dnf:
    if os.path.exists("/etc/debian_version"):
        return Apt()
    if shutil.which("dnf"):
        return Dnf()
    raise PackageError(f"{os_release().get('PRETTY_NAME')} has neither apt nor dnf: use Debian, Ubuntu or EL9")
