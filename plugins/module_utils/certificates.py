"""The site's certificate authority, and the certificates by which daemons and switches know each other.

A certificate says what its holder is (``larkpool:KIND:NAME``) and which addresses its host had when it was issued.
Only a controller's can be a server's, so no node can pose as one.
"""

from __future__ import annotations

import ipaddress
import os
import re
import secrets
import subprocess
import tempfile
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple
from urllib.parse import quote, unquote

from ansible_collections.larkpool.htcondor.plugins.module_utils.daemons import CONTROLLER, DaemonError

SERVER_NAME = "larkpool-controller"
DAYS = 365
HARDWARE_DAYS = 20 * 365
"""A hardware switch can't renew its own."""
MAX_ADDRESSES = 64
_AUTHORITY_DAYS = 50 * 365
_RENEW_SECONDS = 270 * 86400


class CertificateError(DaemonError):
    """A key or a certificate can't be read or made."""


class Holder(NamedTuple):
    kind: str
    name: str
    addresses: frozenset[str] = frozenset()

    @classmethod
    def from_names(cls, names: Iterable[tuple[str, str]]) -> Holder:
        """From a certificate's alternative names, each with its type."""
        names = list(names)
        _, kind, name = next((value for key, value in names if key == "URI"), "::").split(":", 2)
        addresses = (str(ipaddress.ip_address(value.strip())) for key, value in names if key == "IP Address")
        return cls(kind, unquote(name), frozenset(addresses))


def _openssl(*arguments: str | Path, text: str = "") -> str:
    done = subprocess.run(["openssl", *arguments], input=text, capture_output=True, text=True)
    if done.returncode:
        raise CertificateError(f"openssl {arguments[0]} failed: {' '.join(done.stderr.split())[:300]}")
    return done.stdout


def _store(path: Path, text: str) -> None:
    path.parent.mkdir(parents=True, exist_ok=True, mode=0o700)
    with tempfile.NamedTemporaryFile("w", dir=path.parent, delete=False) as draft:
        draft.write(text)
        draft.flush()
        os.fsync(draft.fileno())
    os.replace(draft.name, path)


def new_key() -> str:
    return _openssl("genpkey", "-algorithm", "EC", "-pkeyopt", "ec_paramgen_curve:P-256")


def public_key_of(private_key: str) -> str:
    return _openssl("pkey", "-pubout", "-passin", "pass:", text=private_key)


def public_key_in(certificate: str) -> str:
    return _openssl("x509", "-noout", "-pubkey", text=certificate)


class Authority:
    """Lives on each controller. Their certificates of it differ, and stand for each other, as the key is one."""

    def __init__(self, directory: str | Path = "/etc/larkpool/authority") -> None:
        self.key = Path(directory, "key.pem")
        self.certificate = Path(directory, "certificate.pem")

    def install(self, key: str) -> None:
        _store(self.key, key)
        extensions = ("basicConstraints=critical,CA:TRUE,pathlen:0", "keyUsage=critical,keyCertSign")
        made = _openssl(
            *("req", "-x509", "-config", "/dev/null", "-key", self.key, "-subj", "/CN=Larkpool authority"),
            *("-days", str(_AUTHORITY_DAYS), *(word for each in extensions for word in ("-addext", each))),
        )
        _store(self.certificate, made)

    def issue(self, holder: Holder, public_key: str, days: int = DAYS) -> str:
        if len(holder.addresses) > MAX_ADDRESSES:
            raise CertificateError(f"{holder.name} has more than {MAX_ADDRESSES} addresses")
        serves = holder.kind == CONTROLLER.name
        names = [f"URI:larkpool:{holder.kind}:{quote(holder.name, safe='')}", *[f"DNS:{SERVER_NAME}"] * serves]
        names += [f"IP:{ipaddress.ip_address(address.partition('%')[0])}" for address in sorted(holder.addresses)]
        extensions = [
            "basicConstraints=critical,CA:FALSE",
            "keyUsage=critical,digitalSignature",
            f"extendedKeyUsage=clientAuth{',serverAuth' * serves}",
            "authorityKeyIdentifier=keyid",
            f"subjectAltName={','.join(names)}",
        ]
        with tempfile.NamedTemporaryFile("w") as file:
            print(*extensions, sep="\n", file=file, flush=True)
            return _openssl(
                *("x509", "-new", "-force_pubkey", "/dev/stdin", "-subj", f"/CN=Larkpool {holder.kind}"),
                *("-CA", self.certificate, "-CAkey", self.key, "-extfile", file.name),
                *("-days", str(days), "-set_serial", str(secrets.randbits(120))),
                text=public_key,
            )


class Identity:
    """One holder's key, its certificate and that of the authority. The key never leaves its host."""

    def __init__(self, name: str, parent: str | Path = "/etc/larkpool/tls") -> None:
        self.directory = Path(parent, name)
        self.key = self.directory / "key.pem"
        self.certificate = self.directory / "certificate.pem"
        self.authority = self.directory / "authority.pem"

    def public_key(self) -> str:
        """Makes the key if there is none."""
        if not self.key.exists():
            _store(self.key, new_key())
        return public_key_of(self.key.read_text())

    def install(self, certificate: str, authority: str | None = None) -> None:
        if public_key_in(certificate) != self.public_key():
            raise CertificateError(f"that certificate is not for {self.key}")
        if authority:
            _store(self.authority, authority)
        _store(self.certificate, certificate)

    def is_due(self) -> bool:
        return bool(
            subprocess.run(
                ["openssl", "x509", "-noout", "-in", self.certificate, "-checkend", str(_RENEW_SECONDS)],
                capture_output=True,
            ).returncode
        )

    def fault(self, holder: Holder, authority: str = "") -> str:
        """Why a new certificate is needed, if one is. ``authority`` is the controllers' certificate, where known."""
        if not all(path.exists() for path in (self.key, self.certificate, self.authority)):
            return "there is no certificate"
        try:
            shown = _openssl("x509", "-noout", "-in", self.certificate, "-pubkey", "-ext", "subjectAltName")
            for trusted in {authority, self.authority.read_text()} - {""}:
                _openssl("verify", "-no_check_time", "-trusted", "/dev/stdin", self.certificate, text=trusted)
        except CertificateError:
            return "the certificate is damaged, or from another authority"
        if self.public_key() not in shown:
            return "the certificate is for another key"
        if Holder.from_names(re.findall(r"(URI|IP Address):([^,\s]+)", shown)) != holder:
            return "the host's name or addresses have changed"
        return "the certificate is due for renewal" if self.is_due() else ""

    def renew_here(self, holder: Holder, authority: Authority, days: int = DAYS) -> None:
        self.install(authority.issue(holder, self.public_key(), days), authority.certificate.read_text())
