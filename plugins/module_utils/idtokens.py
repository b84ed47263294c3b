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


def scramble(data: bytes) -> bytes:
    """From a secret to its key file, and back."""
    return bytes(byte ^ mask for byte, mask in zip(data, itertools.cycle(b"\xde\xad\xbe\xef")))


def new_key() -> bytes:
    # Printable, as some of HTCondor's code ends a key at a zero byte.
    return scramble(base64.b64encode(os.urandom(48)))


def mint(pool_key: bytes, claims: Mapping[str, str]) -> str:
    """A token signed with the content of the key file POOL."""
    extracted = hmac.digest(b"htcondor", scramble(pool_key) * 2, "sha256")
    signing_key = hmac.digest(extracted, b"master jwt\x01", "sha256")  # HKDF, for one block
    payload = {**claims, "iat": int(time.time()), "jti": os.urandom(16).hex()}
    parts = ({"alg": "HS256", "kid": POOL_KEY}, payload)
    signed = b".".join(_encode(json.dumps(part, separators=(",", ":"), sort_keys=True).encode()) for part in parts)
    return (signed + b"." + _encode(hmac.digest(signing_key, signed, "sha256"))).decode()


def claims_of(token: str) -> dict[str, Any]:
    """What a token says of itself, unverified. Nothing, if it is no token."""
    try:
        _, payload, _ = token.strip().split(".")
        return dict(json.loads(base64.urlsafe_b64decode(payload + "==")))
    except (ValueError, TypeError):
        return {}


def _encode(data: bytes) -> bytes:
    return base64.urlsafe_b64encode(data).rstrip(b"=")
