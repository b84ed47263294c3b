"""A transfer server's host certificate, its key and the authorities that it trusts."""

from __future__ import annotations

import os
import re
import shutil
import subprocess
from pathlib import Path

from ansible_collections.larkpool.htcondor.plugins.module_utils.daemons import DaemonError
from ansible_collections.larkpool.htcondor.plugins.module_utils.transfer_files import AUTHORITIES

_CERTIFICATE = re.compile(r"-----BEGIN CERTIFICATE-----[^-]*-----END CERTIFICATE-----")
_WARN_DAYS = 30


def is_pem(value: str) -> bool:
    return "-----BEGIN " in value


def read(value: str, variable: str) -> str:
    """``value`` is PEM text, or the path of a file that has it."""
    try:
        text = value if is_pem(value) else Path(value).read_text(errors="replace")
    except OSError as error:
        raise DaemonError(
            f"{variable}: can't read {value} ({error.strerror}): put it there, or give its text"
        ) from None
    return "".join(f"{line.strip()}\n" for line in text.strip().splitlines())


def only_certificates(text: str) -> str:
    """A file may hold the key too."""
    return "".join(f"{certificate}\n" for certificate in _CERTIFICATE.findall(text))


def _openssl(text: str, *arguments: str) -> str | None:
    done = subprocess.run(["openssl", *arguments], input=text, capture_output=True, errors="replace")
    return None if done.returncode else done.stdout


def check(certificate: str, key: str) -> list[str]:
    """Returns warnings. Either server would start with a wrong key, and fail each client."""
    if not (public := _openssl(certificate, "x509", "-noout", "-pubkey")):
        raise DaemonError("transfer_server_host_certificate is not a certificate in PEM form")
    if not (ours := _openssl(key, "pkey", "-pubout", "-passin", "pass:")):
        raise DaemonError("transfer_server_host_key is not a private key in PEM form with no passphrase")
    if ours != public:
        raise DaemonError("transfer_server_host_key is not the key of transfer_server_host_certificate")
    if _openssl(public, "rsa", "-pubin", "-noout") is None:
        raise DaemonError("transfer_server_host_key is not an RSA key, and GSI knows no other")
    if _openssl(certificate, "x509", "-noout", "-checkend", str(_WARN_DAYS * 86400)) is None:
        end = (_openssl(certificate, "x509", "-noout", "-enddate") or "").strip().partition("=")[2]
        return [f"The host certificate is good only until {end}: renew it, and run the site playbook."]
    return []


def authorities(value: str) -> tuple[str, dict[str, str]]:
    """The directory of trusted authorities, and the files to write there if ``value`` is their certificates."""
    if not is_pem(value):
        if not any(Path(value).glob("*.0")):
            remedy = "install them there, or give their text"
            raise DaemonError(f"transfer_server_trusted_cas: {value} holds no authority's certificate: {remedy}")
        return value, {}
    written: dict[str, str] = {}
    for certificate in dict.fromkeys(_CERTIFICATE.findall(read(value, ""))) if shutil.which("openssl") else ():
        described = _openssl(certificate + "\n", "x509", "-noout", "-subject_hash", "-subject", "-nameopt", "compat")
        if not described:
            raise DaemonError("transfer_server_trusted_cas has a certificate that OpenSSL can't read")
        digest, subject = described.splitlines()
        stem = os.path.join(AUTHORITIES, digest)
        number = sum(name.startswith(stem) and name[-1].isdigit() for name in written)
        written[f"{stem}.{number}"] = certificate + "\n"
        # Globus trusts no authority without a policy.
        name = subject.partition("=")[2].strip().replace("'", "\\'")
        rights = "pos_rights globus CA:sign\ncond_subjects globus '\"/*\"'\n"
        written[f"{stem}.signing_policy"] = f"access_id_CA X509 '{name}'\n{rights}"
    return AUTHORITIES, written
