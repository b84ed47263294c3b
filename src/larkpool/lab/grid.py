"""Grid credentials for a lab's transfer servers and their users, from an authority that lives as long as the lab."""

import datetime
import functools
import ipaddress
from pathlib import Path

from ansible_collections.larkpool.htcondor.plugins.module_utils import transfer_credentials
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import rsa
from cryptography.x509.oid import NameOID

from larkpool.lab.host import Host
from larkpool.lab.rootfs import ACCOUNTS
from larkpool.lab.spec import GRID_CLIENTS, HostSpec
from larkpool.lab.system import write

ORGANISATION = "Larkpool Lab"
_PROXY_INFO = x509.ObjectIdentifier("1.3.6.1.5.5.7.1.14")
_INHERIT_ALL = bytes.fromhex("300c300a06082b06010505071501")
_USES = ("digital_signature", "content_commitment", "key_encipherment", "data_encipherment", "key_agreement")
_USES_OF_AUTHORITIES = ("key_cert_sign", "crl_sign")


class Credential:
    """A key and its certificate. With no issuer, it is an authority's. That of a user issues proxies."""

    def __init__(self, name: str, issuer: "Credential | None" = None, host: HostSpec | None = None) -> None:
        self._key = rsa.generate_private_key(65537, 2048)
        self._issuer = issuer
        is_proxy = bool(issuer and issuer._issuer)
        stem = (
            [*issuer._subject] if issuer and is_proxy else [x509.NameAttribute(NameOID.ORGANIZATION_NAME, ORGANISATION)]
        )
        self._subject: x509.Name = x509.Name([*stem, x509.NameAttribute(NameOID.COMMON_NAME, name)])
        signer, now = issuer or self, datetime.datetime.now(datetime.UTC)
        uses = {use: bool(issuer) and use in ("digital_signature", "key_encipherment") for use in _USES}
        uses |= dict.fromkeys(_USES_OF_AUTHORITIES, not issuer)
        builder = (
            x509.CertificateBuilder(signer._subject, self._subject, self._key.public_key(), x509.random_serial_number())
            .not_valid_before(now - datetime.timedelta(hours=1))
            .not_valid_after(now + datetime.timedelta(days=364 if is_proxy else 365))
            .add_extension(x509.KeyUsage(**uses, encipher_only=False, decipher_only=False), True)
        )
        if is_proxy:
            builder = builder.add_extension(x509.UnrecognizedExtension(_PROXY_INFO, _INHERIT_ALL), True)
        else:
            builder = builder.add_extension(x509.BasicConstraints(not issuer, None), True)
        if host:
            addresses = filter(None, (host.address, host.address6, host.foreign_address))
            names = [*map(x509.DNSName, (host.name, *host.aliases))]
            listed = [*names, *(x509.IPAddress(ipaddress.ip_address(address)) for address in addresses)]
            builder = builder.add_extension(x509.SubjectAlternativeName(listed), False)
        pem = serialization.Encoding.PEM
        self.certificate = builder.sign(signer._key, hashes.SHA256()).public_bytes(pem).decode()
        form = serialization.PrivateFormat.TraditionalOpenSSL
        self.key = self._key.private_bytes(pem, form, serialization.NoEncryption()).decode()

    def proxy(self) -> str:
        """What grid-proxy-init would write."""
        proxy = Credential("1", self)
        return proxy.certificate + proxy.key + self.certificate


class Grid:
    @functools.cached_property
    def _authority(self) -> Credential:
        return Credential("Authority")

    def prepare(self, root: Path, host: HostSpec) -> None:
        """Put credentials where the grid's programs, and the role's defaults, look for them."""
        security = root / "etc/grid-security"
        for name, text in transfer_credentials.authorities(self._authority.certificate)[1].items():
            write(security / "certificates" / Path(name).name, text)
        if host.grid == "server":
            own = Credential(host.name, self._authority, host)
            write(security / "hostcert.pem", own.certificate)
            write(security / "hostkey.pem", own.key, 0o400)
            return
        for account in ACCOUNTS:
            write(root / f"var/lib/lab-proxies/{account}", Credential(account, self._authority).proxy(), 0o600)
        # /tmp is a new one after each boot.
        copies = (
            f"C /tmp/x509up_u{uid} 0600 {name} {name} - /var/lib/lab-proxies/{name}\n" for name, uid in ACCOUNTS.items()
        )
        write(root / "etc/tmpfiles.d/lab-proxies.conf", "".join(copies) + "x /tmp/x509up_u*\n")


def install_clients(host: Host) -> None:
    install = f"apt-get install --yes --no-install-recommends {' '.join(GRID_CLIENTS)}"
    host.run(f"apt-get update && DEBIAN_FRONTEND=noninteractive {install}", timeout=900)
