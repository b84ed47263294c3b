"""HTCondor's IDTOKENS: signing keys as its files hold them, and tokens as `condor_token_create` makes them."""

from __future__ import annotations

import base64
import hmac
import itertools
import json
import os
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any

KEY_DIR = Path("/etc/condor/passwords.d")
TOKEN_DIR = Path("/etc/condor/tokens.d")
POOL_KEY = "POOL"
USER_KEY = "AP"
HOST_TOKEN = "larkpool-host"
FLOCK_TOKEN = "larkpool-flock"
MANAGER_TOKEN = "larkpool-manager"


def scramble(data: bytes) -> bytes:
    """From a secret to its key file, and back."""
    return bytes(byte ^ mask for byte, mask in zip(data, itertools.cycle(b"\xde\xad\xbe\xef")))


def new_key() -> bytes:
    # Printable, as some of HTCondor's code ends a key at a zero byte.
    return scramble(base64.b64encode(os.urandom(48)))


def key_name(key: bytes) -> str:
    """The name of a pool key's own file. It follows from the key, so no two managers can disagree on it."""
    return f"{POOL_KEY}-{hmac.digest(key, b'larkpool key name', 'sha256').hex()[:12]}"


def mint(key: bytes, claims: Mapping[str, Any], kid: str = POOL_KEY, lifetime: int = 0) -> str:
    """A token signed with ``key``, the content of the key file ``kid``. With no ``lifetime`` it never lapses."""
    extracted = hmac.digest(b"htcondor", scramble(key) * (2 if kid == POOL_KEY else 1), "sha256")
    signing_key = hmac.digest(extracted, b"master jwt\x01", "sha256")  # HKDF, for one block
    payload = {"iat": int(time.time()), **claims, "jti": os.urandom(16).hex()}
    if lifetime:
        payload["exp"] = payload["iat"] + lifetime
    parts = ({"alg": "HS256", "kid": kid}, payload)
    signed = b".".join(_encode(json.dumps(part, separators=(",", ":"), sort_keys=True).encode()) for part in parts)
    return (signed + b"." + _encode(hmac.digest(signing_key, signed, "sha256"))).decode()


def lines(text: str) -> list[str]:
    """The tokens of a file. HTCondor offers the first one whose issuer and key the server has."""
    return [line for line in map(str.strip, text.splitlines()) if line and not line.startswith("#")]


def claims_of(text: str) -> dict[str, Any]:
    """What the first token says of itself, unverified. Nothing, if it is no token."""
    return _part(text, 1)


def key_id(text: str) -> str:
    return str(_part(text, 0).get("kid", ""))


def has_lapsed(claims: Mapping[str, Any], now: float) -> bool:
    return "exp" in claims and not (isinstance(claims["exp"], int) and now < claims["exp"])


def is_due(claims: Mapping[str, Any], lifetime: int, now: float) -> bool:
    """Whether a token has another lifetime than the one wanted, or has used up a third of it."""
    issued, lapses = claims.get("iat"), claims.get("exp")
    if not lifetime:
        return lapses is not None
    return not isinstance(issued, int) or lapses != issued + lifetime or now > issued + lifetime / 3


def _part(text: str, number: int) -> dict[str, Any]:
    try:
        header, payload, _ = lines(text)[0].split(".")
        return dict(json.loads(base64.urlsafe_b64decode((header, payload)[number] + "==")))
    except (ValueError, TypeError, IndexError):
        return {}


def _encode(data: bytes) -> bytes:
    return base64.urlsafe_b64encode(data).rstrip(b"=")
