import struct
from ipaddress import IPv4Address, IPv4Interface

from hypothesis import given, settings
from hypothesis import strategies as st

from larkpool.agent import dhcp_packets as packets

MAC = "02:4a:00:00:00:01"
seconds = st.integers(0, 2**32 - 1)


def answer(kind=packets.ACK, duration=120, extra=b""):
    """A server's frame, written out by hand."""
    bootp = struct.pack("!BBBxI8x4s8x6s202x", 2, 1, 6, 7, bytes([10, 0, 0, 9]), bytes.fromhex(MAC.replace(":", "")))
    options = bytes([53, 1, kind, 54, 4, 10, 0, 0, 2, 1, 4, 255, 255, 254, 0, 51, 4]) + duration.to_bytes(4)
    return b"\xff" * 6 + b"\2" * 6 + b"\x08\0\x45" + bytes(27) + bootp + b"c\x82Sc" + options + extra + b"\xff"


def test_a_lease_survives_being_written_down():
    for extra, router in ((b"", None), (bytes([3, 8, 10, 0, 0, 1, 10, 0, 0, 3]), IPv4Address("10.0.0.1"))):
        lease = packets.parse(answer(extra=extra), 1000).lease
        assert (lease.mac, lease.address, lease.router, lease.expires) == (
            MAC,
            IPv4Interface("10.0.0.9/23"),
            router,
            1120,
        )
        assert packets.Lease.parse(str(lease)) == lease


@settings(derandomize=True)
@given(st.integers(1, 2**32 - 1), seconds, seconds)
def test_the_timers_are_in_order_whatever_the_server_says(duration, renew, rebind):
    reply = packets.parse(answer(duration=duration, extra=struct.pack("!BBIBBI", 58, 4, renew, 59, 4, rebind)), 0)
    assert 0 <= reply.renew <= reply.rebind < reply.duration == duration


@settings(derandomize=True, max_examples=500)
@given(st.integers(0, 320), st.binary(max_size=40), st.integers(0, 255), st.binary(max_size=6))
def test_no_frame_breaks_the_parser(cut, tail, code, value):
    for frame in (answer()[:cut] + tail, answer(extra=bytes([code, len(value)]) + value)):
        reply = packets.parse(frame, 0)
        assert reply is None or reply.kind in (packets.OFFER, packets.ACK, packets.NAK)


@settings(derandomize=True)
@given(st.ip_addresses(v=4), st.ip_addresses(v=4))
def test_the_ip_header_sums_to_zero(address, server):
    frame = packets.release(packets.Lease(MAC, IPv4Interface(address), None, 0, server, MAC), 1)
    assert sum(struct.unpack("!10H", frame[14:34])) % 0xFFFF == 0
