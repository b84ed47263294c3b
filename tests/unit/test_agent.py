"""The agent's pure parts. What they do to real jobs is in the job_network scenario."""

import socket
import struct

import pytest
from ansible_collections.larkpool.htcondor.plugins.module_utils.job_macs import mac_of
from ansible_collections.larkpool.htcondor.plugins.module_utils.rates import MAX_RATE, MBIT
from hypothesis import given, settings
from hypothesis import strategies as st

from larkpool.agent import shaping, startd
from larkpool.agent.ports import MAX_PORTS, Job
from larkpool.agent.settings import Layout, Settings
from larkpool.agent.shares import share_of
from larkpool.shared.system import NetworkError

SLOT = [b'Name = "slot1_2@ep1"', b'MyAddress = "<10.0.0.1:9618>"', b'RemoteUser = "ann@site"', b"Bandwidth = 40"]
seeded = settings(derandomize=True, deadline=None)


def node(bandwidth):
    layout = Layout("nat", "kernel", 1500, [], [], False, None, 1)
    return Settings(True, layout, bandwidth, max(bandwidth // 18, MBIT), 16, [], 9618, "eth0", None)


def job(reserved, limit):
    return Job(1, 1, "", "", "", reserved, reserved, limit)


def ad(attributes):
    return len(attributes).to_bytes(8) + b"".join(attribute + b"\0" for attribute in attributes)


def peek(message, packet_size=4096):
    chunks = [message[start : start + packet_size] for start in range(0, len(message), packet_size)]
    stream = b"".join(struct.pack("!BI", index == len(chunks), len(c)) + c for index, c in enumerate(chunks, 1))
    ours, theirs = socket.socketpair()
    with ours, theirs:
        ours.sendall(stream)
        claim = startd.peek_claim(theirs)
        assert theirs.recv(len(stream), socket.MSG_WAITALL) == stream
    return claim


@seeded
@given(st.binary(max_size=40).filter(lambda text: b"\0" not in text), st.integers(1, 200))
def test_a_jobs_text_cannot_change_the_claim(text, packet_size):
    from_the_job = b'RequestBandwidth = "' + text + b'Bandwidth = 999"'
    claim = peek(ad([*SLOT, from_the_job]) + ad([b"Bandwidth = 999"]), packet_size)
    assert claim == startd.Claim("<10.0.0.1:9618>", "slot1_2@ep1", "ann@site", 40 * MBIT)


@seeded
@given(st.binary(min_size=1, max_size=200))
def test_noise_is_no_claim(noise):
    with pytest.raises(NetworkError):
        peek(noise)


@seeded
@given(st.lists(st.tuples(st.integers(0, 4000), st.integers(0, 400_000)), min_size=1, max_size=100))
def test_guarantees_fit_in_the_node_whatever_operators_set(jobs):
    here = node(max(sum(reserved for reserved, _ in jobs), 1) * MBIT)
    shares = [share_of(job(reserved * MBIT, limit * MBIT), here) for reserved, limit in jobs]
    assert sum(share.min_rate for share in shares) <= here.total
    assert all(share.min_rate <= share.max_rate <= here.total for share in shares)


@pytest.mark.parametrize("rate", [MBIT, 34_360 * MBIT, MAX_RATE])
def test_a_token_bucket_holds_any_rate(rate):
    options = shaping.token_bucket(share_of(job(rate, rate), node(MAX_RATE)))
    (held,) = struct.unpack_from("Q", options, 44)
    assert rate <= held * 8 <= rate * 1.01


@seeded
@given(st.sets(st.tuples(st.integers(1, MAX_PORTS), st.integers(0, 2**34 - 1)), min_size=2, max_size=20))
def test_macs_are_local_unicast_and_distinct(ports):
    macs = {mac_of(*port) for port in ports}
    assert len(macs) == len(ports)
    assert {int(mac[:2], 16) & 3 for mac in macs} == {2}
