"""What the startd says of a job. Nothing here is read from the sandbox or the job's environment."""

import json
import re
import socket
import struct
from dataclasses import dataclass

from ansible_collections.larkpool.htcondor.plugins.module_utils.accounting import PROJECT_ATTRIBUTE
from ansible_collections.larkpool.htcondor.plugins.module_utils.rates import MBIT

from larkpool.shared.system import NetworkError, run

_MAX_AD = 4 << 20
_PACKET_HEADER = struct.Struct("!BI")
_ATTRIBUTE = re.compile(rb'\0(Name|MyAddress|RemoteUser|Bandwidth) = (?:"([^"\\\0]*)"|(-?\d{1,12}))(?=\0)', re.I)
_JOB_ID = re.compile(r"\d{1,10}\.\d{1,10}")
_MAX_LABEL = 255


@dataclass(frozen=True)
class Claim:
    startd: str
    slot: str
    user: str
    bandwidth: int


@dataclass(frozen=True)
class Running:
    id: str
    global_id: str
    request: int | None
    """None when the job's request is anything but a plain number."""
    user: str
    project: str


def peek_claim(update_socket: socket.socket) -> Claim:
    """Read the slot's ad, which the startd sent down this socket before it ran the shim, and leave it for the starter.

    That saves most jobs a query. The ad is right about the claim, but on a reused claim it still names the last job.
    """
    for size in (1 << 16, _MAX_AD):
        if (message := _message(update_socket.recv(size, socket.MSG_PEEK | socket.MSG_DONTWAIT))) is not None:
            return parse_claim(message)
    raise NetworkError("the startd has not sent the starter a whole slot ad")


def _message(stream: bytes) -> bytes | None:
    """Join HTCondor's packets (a flag that marks the last one, a length, the data) into the first message."""
    parts, offset = [], 0
    while offset + _PACKET_HEADER.size <= len(stream):
        last, length = _PACKET_HEADER.unpack_from(stream, offset)
        offset += _PACKET_HEADER.size + length
        parts.append(stream[offset - length : offset])
        if last and offset <= len(stream):
            return b"".join(parts)
    return None


def parse_claim(message: bytes) -> Claim:
    """An ad is a count, then ``Name = value`` strings that end in NUL, which no value can hold.

    A slot's own attributes follow those that it inherits; a second count opens the next ad, which a job can influence.
    """
    count = int.from_bytes(message[:8])
    ad = b"\0" + b"\0".join(message[8:].split(b"\0", min(count, len(message)))[:count]) + b"\0"
    found = {name.lower(): text or number for name, text, number in _ATTRIBUTE.findall(ad)}
    startd, slot, user = (
        found.get(key, b"").decode(errors="replace") for key in (b"myaddress", b"name", b"remoteuser")
    )
    if not slot or not startd.startswith("<"):
        raise NetworkError("the slot ad that the startd sent the starter has no Name or MyAddress")
    bandwidth = found.get(b"bandwidth", b"")
    return Claim(startd, slot, user[:_MAX_LABEL], int(bandwidth) * MBIT if bandwidth.isdigit() else 0)


def running(startd: str, slot: str | None = None) -> dict[str, Running]:
    """The job in each slot, or in one."""
    only = ("-constraint", f"Name == {json.dumps(slot)}") if slot else ()
    attributes = ("-attributes", f"Name,JobId,GlobalJobId,RequestBandwidth,User,{PROJECT_ATTRIBUTE}")
    output = run("condor_status", "-direct", startd, "-json", *attributes, *only, timeout=20)
    jobs = {}
    for ad in json.loads(output or "[]", strict=False):
        if _JOB_ID.fullmatch(str(ad.get("JobId"))):
            request = ad.get("RequestBandwidth") or 0
            rate = request * MBIT if type(request) is int and request >= 0 else None
            global_id, user, project = (
                str(ad.get(key) or "")[:_MAX_LABEL] for key in ("GlobalJobId", "User", PROJECT_ATTRIBUTE)
            )
            jobs[ad["Name"]] = Running(ad["JobId"], global_id, rate, user, project)
    return jobs
