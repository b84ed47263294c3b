import json
import os
import socket

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from larkpool.transfers import sockets
from larkpool.transfers.rules import File, Rules
from larkpool.transfers.sockets import Connection
from larkpool.transfers.transfer import GRACE, Sighting, Transfer, printable
from larkpool.transfers.xrootd_log import Sessions

RULES = Rules(
    {
        "projects": {"a@site": ["cms", "atlas"], "b@site": ["other"]},
        "slowest_first": ["slow", "other", "fast", "atlas", "cms", ""],
        "rules": [
            {"project": None, "user": None, "directory": None, **rule}
            for rule in (
                {"user": "b@site", "directory": "/test1/b", "queue": ""},
                {"directory": "/test1", "queue": "fast"},
                {"directory": "/test3", "queue": "slow"},
                {"project": "atlas", "directory": "/atlas", "queue": "atlas"},
            )
        ],
    }
)
FAST, SLOW = File("/test1/f", "out"), File("/test3/f", "out")
ENDS = ("10.0.0.1", 5000, "10.0.0.2", 6000)


@pytest.mark.parametrize(
    ("user", "path", "queue", "project"),
    [
        ("a@site", "/test1/b/f", "fast", "cms"),
        ("b@site", "/test1/b/f", "", "other"),
        ("a@site", "/test10/f", "cms", "cms"),
        ("a@site", "/atlas/f", "atlas", "atlas"),
        ("b@site", "/atlas/f", "other", "other"),
        ("c@site", "/data/test1/f", "", ""),
    ],
)
def test_the_first_matching_rule_wins(user, path, queue, project):
    assert RULES.choose(user, [File(path, "out")])[1][:2] == (queue, project)


def test_a_doubtful_file_or_a_shared_connection_gains_nothing():
    assert RULES.choose("a@site", [FAST._replace(doubt="has hard links")])[1].queue == "slow"
    assert RULES.choose("a@site", [FAST, SLOW])[0] == RULES.choose("a@site", [SLOW, FAST])[0] == SLOW


def step(transfer, now, sighting=None, acknowledged=0, queued=0, inode=7):
    if sighting:
        transfer.see(sighting)
    table = {
        1: Connection(ENDS, inode, 0, acknowledged, queued),
        2: Connection(("10.0.0.1", 2811, *ENDS[2:]), 8, 0, 0, 0),
    }
    transfer.update(table, {each.inode: cookie for cookie, each in table.items()}, now)
    return transfer.entry and transfer.entry["queue"]


def test_a_closed_file_keeps_its_queue_until_the_peer_has_it():
    transfer, held = Transfer("gridftp", "site", RULES, 2811), frozenset({7, 8})
    assert step(transfer, 10, Sighting("a", held, (FAST,), (SLOW,)), queued=1000) == "slow"
    assert transfer.entry["connections"] == [list(ENDS)]
    assert step(transfer, 20, acknowledged=999, queued=500) == "slow"
    assert step(transfer, 21, acknowledged=1000, queued=500) == "fast"
    # The session's process has gone, and the kernel sends on.
    assert step(transfer, 30, Sighting(), acknowledged=1100, queued=400, inode=0) == "fast"
    assert step(transfer, 40, acknowledged=1200, queued=300, inode=0) == "fast"
    assert step(transfer, 50, acknowledged=1500, inode=0) is None
    assert (transfer.is_over, transfer.counts) == (True, [0, 1500])


def test_a_queue_lasts_from_one_file_to_the_next():
    transfer = Transfer("gridftp", "site", RULES, 2811)
    assert step(transfer, 10, Sighting("a", frozenset({7}), (), (SLOW,))) == "slow"
    assert step(transfer, 10 + GRACE / 2) == "slow"
    assert step(transfer, 10 + GRACE) is None


@settings(derandomize=True)
@given(st.binary(max_size=50), st.integers(1, 100))
def test_any_path_is_short_plain_text(path, times):
    text = printable(os.fsdecode(path * times))
    assert text.isprintable()
    assert len(text) <= 1024
    assert json.loads(json.dumps(text, ensure_ascii=False).encode()) == text


def test_the_kernel_lists_a_connection_and_loopback_is_not_reported():
    with (
        socket.create_server(("127.0.0.1", 0)) as server,
        socket.create_connection(server.getsockname()) as client,
        server.accept()[0] as peer,
    ):
        peer.sendall(b"x" * 100)
        client.recv(100, socket.MSG_WAITALL)
        ((cookie, found),) = sockets.connections({os.fstat(client.fileno()).st_ino}, ()).items()
        assert (found.ends, found.received) == (None, 100)
        assert sockets.connections((), {cookie}).keys() == {cookie}


A, B = "a.1:20@[fd77::90]", "a.1:21@[fd77::90]"


def line(text, thread=9):
    return f"270102 16:38:46 {thread} {text}\n"


def sessions(*messages):
    found = Sessions(int)
    for message in (
        line(f"XrootdXeq: {A} pvt IP64 login as a"),
        line(f"XrootdXeq: {B} pub IPv4 login as b"),
        *messages,
    ):
        found.read(message)
    return {inode: session and session.record() for inode, session in found.changed.items()}


def test_xrootd_s_messages_give_the_account_streams_and_files():
    found = sessions(
        line(f"{B} ofs_open: 0-600 (600) fn=/f"),
        line(f"{B} ofs_open: 202-644 (644) fn=/g"),
        line(f"{B} ofs_close: use=0 fn=dummy", thread=10),
        line(f"XrootdXeq: FD 28#1 bound {B}"),
        line(f"{B} ofs_open: 0-600 (600) fn=/missing"),
        line(f"{B} ofs_close: use=0 fn=dummy"),
        line(f"{B} ofs_close: use=2 fn=/f"),
        line(f"{B} ofs_close: use=0 fn=dummy"),
        line(f"XrootdXeq: {A} disc 0:00:00"),
    )
    record = {"account": "b", "sockets": [21, 28], "files": [("/g", "in")], "more": False, "closed": [(1, "/f", "out")]}
    assert found == {20: None, 21: record}


FORGERIES = [
    line(text)
    for text in (
        f"XrootdXeq: {B} disc 0:00:00",
        f"XrootdXeq: {B} pvt IP64 login as a",
        f"XrootdXeq: FD 20#1 bound {B}",
        f"{B} ofs_open: 0-600 (600) fn=/f",
    )
]


@settings(derandomize=True)
@given(st.lists(st.sampled_from([*FORGERIES, "\n", " ", "\udcff", "pvt IP64 login as b"]), max_size=4).map("".join))
def test_no_text_of_a_client_forges_a_message(text):
    found = sessions(
        line(f"{A} ofs_open: 0-600 (600) fn=/{text}"),
        line(f"ofs_open: {A} Unable to open /{text}; no such file"),
        line(f"XrootdXeq: {A} appid {text}"),
        *("270102 16:38:46 9 secgsi_Authenticate: no such subject: ", text, "\n"),
    )
    assert found[21] == sessions()[21]
    assert found[20] == {**sessions()[20], "files": [(f"/{text}", "out")]}
