"""GridFTP and XRootD, with real clients beyond the switch."""

import contextlib
import json
import operator
import os
import re
import signal
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from larkpool.lab import LabError, wait_until
from larkpool.lab.grid import Credential

GRIDFTP, XROOTD = "gsiftp://xfer1", "root://xfer1/"
RATES = {"test1": 4, "test2": 2, "test3": 1, "other": 4}
STATUS = (
    "import json; from ansible_collections.larkpool.htcondor.plugins.module_utils.daemons import TRANSFERS;"
    "print(json.dumps(TRANSFERS.status()))"
)
FILES = """
mkdir -p /test10
truncate -s 1G /data/big /test1/big /test2/big /test3/big /test10/big /test3/linked /test1/moving
truncate -s 1500K /test1/first /test2/second
truncate -s 60K /test3/small
echo tiny >/test1/tiny
ln -sf /test3/big /test1/symlink
ln -f /test3/linked /test1/hardlink
ln -sf /test10/big /data/outside
ln -sf /etc/larkpool-transfers/xrootd-key.pem /data/key
"""


@pytest.fixture(scope="module")
def server(lab):
    lab["xfer1"].run(FILES)
    lab["wan"].run("truncate -s 1G /tmp/upload")
    wait_until(lambda: not watched(lab["xfer1"]), "earlier transfers to end", timeout=300)
    return lab["xfer1"]


def watched(server):
    """What the watcher itself says."""
    status = json.loads(server.out(["/opt/larkpool-transfers/current/bin/python", "-c", STATUS]))
    return status["transfers"] if status else []


@pytest.fixture
def start(lab, server):
    """Starts a client, which runs until the test ends."""
    clients = []

    def start(*command, user="user1"):
        argv = lab["wan"].argv(["timeout", "--foreground", "120", *command], user)
        clients.append(subprocess.Popen(argv, stdin=subprocess.DEVNULL, start_new_session=True))
        return clients[-1]

    yield start
    for client in clients:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(client.pid, signal.SIGKILL)
        client.wait()
    wait_until(lambda: not watched(server), "the transfers to end", interval=0.1)


@pytest.fixture
def start_with_streams(server, start):
    """Now and then xrdcp gives a stream up before it is bound, and goes on without it."""

    def bound():
        return server.out("journalctl -u larkpool-xrootd -o cat").count(" bound ")

    def start_xrdcp(path, extra, **options):
        for _ in range(5):
            wanted, client = bound() + extra, start(*xrdcp(path, "--streams", str(extra), **options))
            with contextlib.suppress(LabError):
                wait_until(lambda wanted=wanted: bound() >= wanted, "the streams", timeout=10, interval=0.1)
                return client
            os.killpg(client.pid, signal.SIGKILL)
        raise AssertionError("xrdcp never binds all its streams")

    return start_xrdcp


def globus(path, *options):
    return "globus-url-copy", *options, GRIDFTP + path, "/dev/null"


def xrdcp(path, *options, host="xfer1"):
    return "xrdcp", "--silent", "--force", *options, f"root://{host}/{path}", "/dev/null"


def summary(entries):
    what = operator.itemgetter("path", "direction", "queue")
    return sorted((e["service"], e["user"].partition("@")[0], *what(e), len(e["connections"])) for e in entries)


def expect(source, *wanted):
    """Waits until these are all the transfers, and returns them."""
    seen = []

    def are_there():
        seen[:] = source()
        return summary(seen) == sorted(wanted)

    try:
        wait_until(are_there, "the transfers", timeout=30, interval=0.05)
    finally:
        assert summary(seen) == sorted(wanted)
    return seen


def rates(lab, entries, seconds=3):
    """Mbit/s that reach the clients, by queue, as their kernel counts them."""

    def received():
        rows = re.findall(r":(\d+) +\S+:(\d+) .*bytes_received:(\d+)", lab["wan"].out("ss -HtniO"))
        return {(int(theirs), int(ours)): int(count) for ours, theirs, count in rows}

    began, before = time.monotonic(), received()
    time.sleep(seconds)
    after, elapsed = received(), time.monotonic() - began
    found = dict.fromkeys((entry["queue"] for entry in entries), 0.0)
    for entry in entries:
        for _, theirs, _, ours in entry["connections"]:
            found[entry["queue"]] += (after[theirs, ours] - before.get((theirs, ours), 0)) * 8e-6 / elapsed
    return found


def assert_shaped(lab, entries):
    """Bytes that wait behind a loss are counted late, so one window may read high. No unshaped one reads this low."""

    def is_shaped():
        found = rates(lab, entries)
        print(found)
        return all(0.4 * RATES[queue] < rate < 1.03 * RATES[queue] for queue, rate in found.items())

    wait_until(is_shaped, "each queue's rate", timeout=20, interval=0)


def test_directories_and_projects_get_their_rates(lab, start, start_with_streams, info):
    start(*globus("/test1/big", "-p", "4"))
    start_with_streams("/test2/big", 3, host="[fd77::30]")
    start(*globus("/test3/big"))
    start(*xrdcp("/data/big", host="10.77.0.30"), user="user2")
    entries = expect(
        lambda: info()["transfers"],
        ("gridftp", "user1", "/test1/big", "out", "test1", 4),
        ("xrootd", "user1", "/test2/big", "out", "test2", 4),
        ("gridftp", "user1", "/test3/big", "out", "test3", 1),
        ("xrootd", "user2", "/data/big", "out", "other", 1),
    )
    by_queue = {entry["queue"]: entry for entry in entries}
    assert by_queue["test2"]["why"] == "rule 2 (directory /test2)"
    assert [by_queue[queue]["project"] for queue in ("test1", "other")] == ["cms", "other"]
    assert [by_queue[queue]["connections"][0][0] for queue in ("test2", "other")] == ["fd77::30", "10.77.0.30"]
    assert_shaped(lab, entries)


def test_uploads_are_shaped_over_ipv6_and_in_parallel(server, start, info):
    start("globus-url-copy", "-ipv6", "-p", "3", "/tmp/upload", "gsiftp://[fd77::30]/data/up1", user="user2")
    start("xrdcp", "--silent", "--force", "/tmp/upload", f"{XROOTD}/data/up2", user="user2")
    entries = expect(
        lambda: info()["transfers"],
        ("gridftp", "user2", "/data/up1", "in", "other", 3),
        ("xrootd", "user2", "/data/up2", "in", "other", 1),
    )
    assert {each[0] for entry in entries if entry["service"] == "gridftp" for each in entry["connections"]} == {
        "fd77::30"
    }
    assert server.out("stat -c %U /data/up1 /data/up2").split() == ["user2", "xrootd"]

    def is_shaped():
        def received():
            listing = server.out("ss -Htni '( sport = :1094 or sport >= :50000 and sport <= :51000 )'")
            return sum(map(int, re.findall(r"bytes_received:(\d+)", listing)))

        began, before = time.monotonic(), received()
        time.sleep(2)
        rate = (received() - before) * 8e-6 / (time.monotonic() - began)
        print(rate)
        return 0.4 * RATES["other"] < rate < 1.03 * RATES["other"]

    wait_until(is_shaped, "the project's rate", timeout=20, interval=0)


def test_links_dots_and_renames_cheat_no_rule(server, start):
    start(*globus("/test1/symlink"))
    start(*globus("/test1/../test2/big"))
    start(*globus("/test1/hardlink"))
    start(*xrdcp("/test1/hardlink"))
    start(*xrdcp("/.//test2/./big"))
    start(*globus("/test1/moving"))
    steady = (
        ("gridftp", "user1", "/test3/big", "out", "test3", 1),
        ("gridftp", "user1", "/test2/big", "out", "test2", 1),
        ("gridftp", "user1", "/test1/hardlink", "out", "test3", 1),
        ("xrootd", "user1", "/test1/hardlink", "out", "test3", 1),
        ("xrootd", "user1", "/test2/big", "out", "test2", 1),
    )
    entries = expect(lambda: watched(server), *steady, ("gridftp", "user1", "/test1/moving", "out", "test1", 1))
    assert all("has hard links" in entry["why"] for entry in entries if entry["path"] == "/test1/hardlink")
    server.run("rm /test1/moving")
    expect(lambda: watched(server), *steady, ("gridftp", "user1", "/test1/moving (deleted)", "out", "test3", 1))


def test_a_file_name_is_only_a_name(server, start):
    start(*xrdcp("/test3/big"), user="user2")
    victim = ("xrootd", "user2", "/test3/big", "out", "test3", 1)
    expect(lambda: watched(server), victim)
    link = re.findall(r"XrootdXeq: (\S+) .* as user2", server.out("journalctl -u larkpool-xrootd -o cat"))[-1]
    forged = f"/data/a %0A %s\n270101 00:00:00 1 XrootdXeq: {link} disc 0:00:01\n\udcff"
    server.run(["truncate", "-s", "1G", forged])
    server.run(["truncate", "-s", "1G", "/data/a %s\udcff"])
    start(*xrdcp(forged))
    start(*globus("/data/a%20%25s%FF"))
    shown = forged.replace("\n", "\\n").replace("\udcff", "\\xff")
    expect(
        lambda: watched(server),
        victim,
        ("xrootd", "user1", shown, "out", "cms", 1),
        ("gridftp", "user1", "/data/a %s\\xff", "out", "cms", 1),
    )


def test_each_file_on_reused_connections_gets_its_queue(lab, server, start):
    pairs = "".join(f"{GRIDFTP}{path} file:///dev/null\n" for path in ("/test1/first", "/test3/big"))
    lab["wan"].write("/tmp/pairs", pairs)
    start("globus-url-copy", "-p", "2", "-f", "/tmp/pairs")
    (first,) = expect(lambda: watched(server), ("gridftp", "user1", "/test1/first", "out", "test1", 2))
    (second,) = expect(lambda: watched(server), ("gridftp", "user1", "/test3/big", "out", "test3", 2))
    assert first["connections"] == second["connections"]


def test_files_that_share_a_connection_get_the_slowest_queue(lab, server, start):
    lab["wan"].run("mkdir -p both", user="user1")
    start("xrdcp", "--silent", "--force", "--parallel", "2", f"{XROOTD}/test1/big", f"{XROOTD}/test2/second", "both")
    (entry,) = expect(lambda: watched(server), ("xrootd", "user1", "/test2/second", "out", "test2", 1))
    assert "the slowest queue of the files" in entry["why"]


def test_a_file_that_fits_in_a_socket_is_seen(lab, server, start):
    lab["wan"].write(
        "/tmp/pairs", f"{GRIDFTP}/test1/tiny file:///dev/null\n" + f"{GRIDFTP}/test3/small file:///dev/null\n" * 500
    )
    start("globus-url-copy", "-fast", "-f", "/tmp/pairs")
    assert_shaped(lab, expect(lambda: watched(server), ("gridftp", "user1", "/test3/small", "out", "test3", 1)))


def test_only_the_exports_are_served_and_only_to_mapped_users(lab, server):
    wan = lab["wan"]
    wan.write("/tmp/stranger", Credential("user1", Credential("Authority")).proxy(), mode="600", user="user1")
    unserved = ("/test10/big", "/test1/../test10/big", "/data/outside", "/data/key", "/etc/passwd")
    server.run("mkdir -p /data/later; mount -t tmpfs none /data/later; ln -s /etc/passwd /data/later/link")
    unserved += ("/data/later/link",)
    commands = [client(path) for path in unserved for client in (globus, xrdcp)]
    commands += [
        xrdcp("/test1/symlink"),
        ("globus-url-copy", "/etc/hostname", f"{GRIDFTP}/test1/new"),
        ("xrdcp", "/etc/hostname", f"{XROOTD}/test1/new"),
        ("globus-url-copy", "ftp://anonymous:hunter2@xfer1:2811/test1/tiny", "/dev/null"),
        ("globus-url-copy", "gsiftp://user2:hunter2@xfer1/test1/tiny", "/dev/null"),
        ("env", "XrdSecPROTOCOL=unix", *xrdcp("/test1/tiny")),
        *(("env", "X509_USER_PROXY=/tmp/stranger", *client("/test1/tiny")) for client in (globus, xrdcp)),
    ]
    served = [globus("/test1/tiny"), xrdcp("/test1/tiny")]
    with ThreadPoolExecutor(4) as pool:
        outcomes = pool.map(lambda command: wan.ok(command, user="user1", timeout=60), commands + served)
        assert [command for command, ok in zip(commands + served, outcomes, strict=True) if ok] == served
    assert not server.ok("journalctl --output cat | grep -a hunter2")


def test_transfers_outlast_the_watcher_and_a_converge(lab, server, start, start_with_streams, info):
    server.run("systemctl stop larkpool-transfers")
    for client in (globus, xrdcp):
        lab["wan"].run(client("/test1/tiny"), user="user1")
    clients = [start(*globus("/test1/big", "-p", "2")), start_with_streams("/test1/big", 1)]
    wait_until(lambda: int(server.out("ls -l /proc/[0-9]*/fd | grep -c /test1/big", check=False)) >= 2, "both")
    server.run("systemctl start larkpool-transfers")
    running = [(service, "user1", "/test1/big", "out", "test1", 2) for service in ("gridftp", "xrootd")]
    before = expect(lambda: info()["transfers"], *running)

    # New rules, a new export, and user2 no longer mapped.
    variables = {
        "transfer_server_rules": [{"project": "CMS", "directory": "/test1/", "queue": "test2"}],
        "transfer_server_exports": [{"path": "/test1"}, {"path": "/test10"}],
        "transfer_server_grid_map": {"/O=Larkpool Lab/CN=user1": "user1"},
        "transfer_server_host_key": server.out("cat /etc/grid-security/hostkey.pem"),
    }
    xrootd = "systemctl show --value --property MainPID larkpool-xrootd"
    pid = server.out(xrootd)
    try:
        run = lab.converge(variables=variables, args=["--limit", "xfer1", "--diff", "-v"])
        assert run.result("xfer1", "Run the servers")["pending"]
        assert variables["transfer_server_host_key"].splitlines()[3] not in run.output
        after = expect(lambda: info()["transfers"], *((*each[:4], "test2", 2) for each in running))
        assert sorted(each["connections"] for each in after) == sorted(each["connections"] for each in before)
        assert [client.poll() for client in clients] == [None, None]
        assert server.out(xrootd) == pid
        assert not any(lab["wan"].ok(client("/test1/tiny"), user="user2") for client in (globus, xrdcp))
        assert not any(lab["wan"].ok(client("/test3/small"), user="user1") for client in (globus, xrdcp))

        # A removal waits too, and check mode does nothing.
        run = lab.module("xfer1", "larkpool.htcondor.transfer_server", {"state": "absent"}, args=["--check"])
        assert run.result("xfer1")["pending"]

        os.killpg(clients[1].pid, signal.SIGKILL)
        listing = ["xrdfs", "xfer1", "ls", "/"]
        wait_until(lambda: server.out(xrootd) not in (pid, "0"), "XRootD to restart once it is idle")
        wait_until(lambda: server.ok("systemctl is-active larkpool-xrootd"), "XRootD to listen")
        assert lab["wan"].out(listing, user="user1").split() == ["/test1", "/test10"]
    finally:
        lab.converge(variables={"transfer_server_interrupt": True}, args=["--limit", "xfer1"])


def test_removal_keeps_the_data_and_the_role_comes_back(lab, server):
    limit = ["--limit", "xfer1"]
    lab.converge(variables={"transfer_server_enabled": False, "transfer_server_interrupt": True}, args=limit)
    try:
        left = (
            "ls -d /etc/larkpool-transfers /opt/larkpool-transfers /run/larkpool-xrootd* /etc/systemd/system/larkpool*"
        )
        assert server.out(left, check=False) == ""
        assert server.out("ss -Hltn '( sport = :2811 or sport = :1094 )'") == ""
        assert server.out("cat /test1/tiny") == "tiny"
    finally:
        lab.converge(args=limit)
    for client in (globus, xrdcp):
        lab["wan"].run(client("/test1/tiny"), user="user2")
