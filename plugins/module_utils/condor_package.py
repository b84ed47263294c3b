"""HTCondor's package: where it comes from, and installing it without letting its scripts touch the daemons."""

from __future__ import annotations

import os
from pathlib import Path

from ansible_collections.larkpool.htcondor.plugins.module_utils.condor_files import HEADER, make_directory, write_file
from ansible_collections.larkpool.htcondor.plugins.module_utils.condor_service import UNIT, systemctl
from ansible_collections.larkpool.htcondor.plugins.module_utils.condor_versions import (
    channel,
    newest,
    satisfies,
    series,
)
from ansible_collections.larkpool.htcondor.plugins.module_utils.packages import Apt, Dnf, PackageError, os_release

PACKAGE = "condor"

_MASK = Path("/run/systemd/system", UNIT)
_REPOSITORY = {
    "apt": Path("/etc/apt/sources.list.d/larkpool-htcondor.sources"),
    "dnf": Path("/etc/yum.repos.d/larkpool-htcondor.repo"),
}
_KEYRINGS = Path("/etc/apt/keyrings")
_NEEDRESTART = Path("/etc/needrestart/conf.d/larkpool-condor.conf")


def repository_text(manager: str, release: dict[str, str], url: str, version: str) -> str:
    stream = channel(version)
    if manager == "apt":
        return (
            f"{HEADER}Types: deb\nURIs: {url}/{release['ID']}/{stream}\nSuites: {release['VERSION_CODENAME']}\n"
            f"Components: main\nSigned-By: {_keyring(version)}\n"
        )
    return (
        f"{HEADER}[larkpool-htcondor]\nname=HTCondor {stream}\n"
        f"baseurl={url}/{stream}/el{release['VERSION_ID'].partition('.')[0]}/$basearch/release\n"
        f"gpgcheck=1\ngpgkey={_key_url(url, version)}\n"
    )


def _key_url(url: str, version: str) -> str:
    return f"{url}/keys/HTCondor-{channel(version)}-Key"


def _keyring(version: str) -> Path:
    return _KEYRINGS / f"larkpool-htcondor-{channel(version)}.asc"


class Package:
    def __init__(self, manager: Apt | Dnf, source: str, version: str, url: str, update: bool) -> None:
        self.manager, self.source, self.version, self.url, self.update = manager, source, version, url, update

    def installed(self) -> str:
        return self.manager.installed([PACKAGE]).get(PACKAGE, "")

    def is_wanted(self, installed: str, refresh: bool) -> bool:
        """Whether the installed package can stay. An update never leaves its series unless the version says so."""
        if not installed or not satisfies(installed, self.version):
            return False
        if not self.update:
            return True
        self.version = self.version or series(installed)
        if refresh:
            self.manager.refresh()
        return newest([installed, *self.manager.available(PACKAGE)], self.version) == installed

    def system_files(self) -> dict[Path, str | None]:
        """The files of the package manager that differ from what is wanted, with the wanted text."""
        wanted: dict[Path, str | None] = {_REPOSITORY[self.manager.name]: None}
        if self.source == "htcondor":
            text = repository_text(self.manager.name, os_release(), self.url, self.version)
            wanted[_REPOSITORY[self.manager.name]] = text
        if _NEEDRESTART.parent.is_dir():
            wanted[_NEEDRESTART] = HEADER + "$nrconf{override_rc}{qr(^condor)} = 0;\n"
        return {path: text for path, text in wanted.items() if text != (path.read_text() if path.exists() else None)}

    def write_system_files(self) -> None:
        if self.source == "htcondor" and isinstance(self.manager, Apt) and not _keyring(self.version).exists():
            key = self._download_key()
            make_directory(_KEYRINGS)
            write_file(_keyring(self.version), key)
        for path, text in self.system_files().items():
            if text is not None:
                write_file(path, text.encode())
            else:
                path.unlink()
                for keyring in _KEYRINGS.glob("larkpool-htcondor-*.asc"):
                    keyring.unlink()

    def _download_key(self) -> bytes:
        import urllib.request  # slow to import, and seldom needed

        url = _key_url(self.url, self.version)
        try:
            with urllib.request.urlopen(url, timeout=60) as response:
                key = response.read(2**20)
        except OSError as error:
            raise PackageError(f"can't get {url}: {error}. Check pool_version and pool_repository_url") from None
        if b"BEGIN PGP PUBLIC KEY BLOCK" not in key:
            raise PackageError(f"{url} is not a public key. Check pool_version and pool_repository_url")
        return key

    def download(self) -> str:
        """Fetches the wanted version while the daemons still run, and returns its full name."""
        if isinstance(self.manager, Dnf) and self.source == "htcondor" and os_release().get("ID") != "rhel":
            self.manager.install(["epel-release"])
        self.manager.refresh()
        available = self.manager.available(PACKAGE)
        if not (version := newest(available, self.version)):
            raise PackageError(
                f"this host's repositories have no HTCondor {self.version}".rstrip()
                + (f", only {', '.join(available[:8])}" if available else "")
                + ". Set pool_package_source to htcondor, with a pool_version that exists"
            )
        self.manager.install([PACKAGE], version, download_only=True)
        return version

    def install(self, version: str) -> None:
        systemctl("mask", "--runtime")
        try:
            self.manager.install([PACKAGE], version)
        finally:
            unmask()

    def needs_hold(self) -> bool:
        """Debian's package restarts the service when anyone upgrades it. The RPM doesn't."""
        return isinstance(self.manager, Apt) and not self.manager.is_held(PACKAGE)

    def hold(self) -> None:
        if isinstance(self.manager, Apt):
            self.manager.hold(PACKAGE)


def unmask() -> None:
    if os.path.islink(_MASK):
        systemctl("unmask", "--runtime")
