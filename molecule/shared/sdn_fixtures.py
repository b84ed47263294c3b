"""The controller's view, and long jobs that do what a test tells them, as their own user in their own namespace."""

import json
import shlex
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest

from larkpool.lab import wait_until

ASK = (
    "import json, sys\n"
    "from ansible_collections.larkpool.htcondor.plugins.module_utils.daemons import DAEMONS\n"
    "print(json.dumps(DAEMONS[sys.argv[1]].ask(sys.argv[2], **json.loads(sys.argv[3]))))"
)
ECHO_PORT = 7007
# Answers on TCP and UDP, over both IP versions.
ECHO = f"""\
import socket, threading
def udp():
    s = socket.socket(socket.AF_INET6, socket.SOCK_DGRAM); s.bind(("::", {ECHO_PORT}))
    while True: s.sendto(*s.recvfrom(99))
def echo(c):
    while data := c.recv(99): c.sendall(data)
threading.Thread(target=udp, daemon=True).start()
s = socket.create_server(("::", {ECHO_PORT}), family=socket.AF_INET6, dualstack_ipv6=True)
while True: threading.Thread(target=echo, args=s.accept()[:1], daemon=True).start()
"""
# Prints the addresses that answer. A refusal takes no time, and a drop two seconds.
PROBE = """\
import socket, sys, threading
def probe(address):
    try:
        kind = socket.SOCK_DGRAM if sys.argv[1] == "udp" else socket.SOCK_STREAM
        s = socket.socket(socket.AF_INET6 if ":" in address else socket.AF_INET, kind)
        s.settimeout(float(sys.argv[3])); s.connect((address, int(sys.argv[2])))
        if sys.argv[1] == "udp": s.send(b"?"); s.recv(9)
        sys.stdout.write(address + " ")
    except OSError:
        pass
for address in sys.argv[4:]: threading.Thread(target=probe, args=[address]).start()
"""
# Echoes until its input ends, and then says how many answers it got on its one connection.
TALK = f"""\
import select, socket, sys
s, count = socket.create_connection((sys.argv[1], {ECHO_PORT}), 60), 0
print("open", flush=True)
while True:
    ended = select.select([sys.stdin], [], [], 0.05)[0]
    s.sendall(b"?"); assert s.recv(9); count += 1
    if ended: break
print(count)
"""


def ask_daemon(host, daemon, command, **arguments):
    python = f"/opt/larkpool{'' if daemon == 'agent' else f'-{daemon}'}/current/bin/python"
    return json.loads(host.out([python, "-c", ASK, daemon, command, json.dumps(arguments)], check=False) or "null")


class Tenant:
    """A running job that echoes, and a way to run commands as it."""

    def __init__(self, lab, node, user, access_point="ap1", **commands):
        self.host, self.user = lab[node], user
        self.job = lab[access_point].submit(
            f"#!/usr/bin/python3\n{ECHO}", user=user, requirements=f'Machine == "{node}"', **commands
        )

    def wait(self):
        self.id = self.job.wait_running()["GlobalJobId"]
        (found,) = (each for each in ask_daemon(self.host, "agent", "jobs")["jobs"] if each["global_job_id"] == self.id)
        self.namespace, self.addresses, self.project = found["namespace"], found["addresses"], found["project"]
        wait_until(lambda: self.reaches(["127.0.0.1"]), "the job to listen")
        return self

    def argv(self, *command):
        unprivileged = ["setpriv", "--reuid=nobody", "--regid=nogroup", "--clear-groups"]
        return ["ip", "netns", "exec", self.namespace, *unprivileged, *command]

    def reaches(self, addresses, port=ECHO_PORT, protocol="tcp", patience=2):
        probe = self.argv("python3", "-IS", "-c", PROBE, protocol, str(port), str(patience), *addresses)
        return set(self.host.out(probe).split())

    def reaches_all(self, addresses, **options):
        """With time for a busy machine, and for news to come from the controller."""
        return wait_until(lambda: self.reaches(addresses, **options) == set(addresses), f"a way to {addresses}", 30)

    def goodput(self, port, options="", server="wan"):
        command = f"iperf3 --json --client {server} --port {port} --time 3 --length 4k {options}"
        report = wait_until(lambda: _report(self.host.run(self.argv(*shlex.split(command)), check=False)), "iperf3", 60)
        return report["end"]["sum_received"]["bits_per_second"] / 1e6

    def end(self):
        self.job.remove()


def _report(done):
    """A server that is finishing its last test says that it is busy."""
    return None if done.returncode else json.loads(done.stdout)


@pytest.fixture(scope="session")
def ask():
    return ask_daemon


@pytest.fixture(scope="session")
def info(lab):
    """What `sdn_info` would return, from whichever controller is up."""
    controllers = [name for name, host in lab.hosts.items() if host.ok("test -e /etc/larkpool/features/sdn_controller")]

    def get(**options):
        options = {"interval": 0, "limit": 1000, "job": "", "user": "", "project": "", "destination": None} | options

        def answer():
            return next(filter(None, (ask_daemon(lab[n], "controller", "info", **options) for n in controllers)), None)

        return wait_until(answer, "a controller to answer", 60)

    return get


@pytest.fixture(scope="session")
def in_step(info):
    def wait():
        def settled():
            found = info()
            return not found["hosts_silent"] and all(each["in_step"] for each in found["switches"]) and found

        return wait_until(settled, "every host to report, and the switch to be in step", 60)

    return wait


@pytest.fixture(scope="session")
def world(lab):
    """The addresses of `wan`, which echoes too, and can answer the routed jobs."""
    wan, node = lab["wan"], lab["ep2"].spec
    routes = f"ip route replace 10.78.2.0/28 via {node.address}; ip route replace fd78:2::/64 via {node.address6}"
    for router in (lab.wire, wan):
        router.run(routes)
    for host in (wan, lab["ap1"]):
        host.run(["systemd-run", "--unit=echo", "python3", "-c", ECHO], check=False)
    return [wan.spec.address, wan.spec.address6]


@pytest.fixture
def start(lab, world):
    started = []

    def start_job(node, user, **commands):
        started.append(Tenant(lab, node, user, **commands))
        return started[-1].wait()

    yield start_job
    for tenant in started:
        tenant.end()


@pytest.fixture
def conversation():
    """``conversation(tenant, address)`` opens a connection, which must still work when the test ends."""
    talks = []

    def begin(tenant, address):
        argv = tenant.host.argv(tenant.argv("timeout", "300", "python3", "-IS", "-c", TALK, address))
        talks.append(subprocess.Popen(argv, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True))
        assert talks[-1].stdout.readline() == "open\n"

    yield begin
    counts = [talk.communicate(timeout=90)[0] for talk in talks]
    assert all(count.strip().isdigit() for count in counts), "a connection was broken"


@pytest.fixture(scope="session")
def together():
    """Calls each function in a thread of its own, and returns their results."""

    def run(*calls):
        with ThreadPoolExecutor(len(calls)) as pool:
            return [future.result() for future in [pool.submit(call) for call in calls]]

    return run


@pytest.fixture(scope="session")
def near():
    def check(measured, rate):
        """A cap is strict. The floor is loose, as the machine may be busy; the benchmarks measure accuracy."""
        assert 0.6 * rate < measured < 1.02 * rate

    return check
