from pathlib import Path

import pytest

from larkpool.lab import wait_until

ECHO = """
import socket, sys, threading
def serve(server):
    while True:
        threading.Thread(target=echo, args=server.accept()[:1]).start()
def echo(connection):
    while data := connection.recv(99):
        connection.sendall(data)
    connection.close()
for port in (3128, *range(8000, 8006)):
    server = socket.create_server(("", port), family=socket.AF_INET6, dualstack_ipv6=True)
    threading.Thread(target=serve, args=[server]).start()
"""
SCAN = """
import os, socket, sys, threading
def knock(port):
    try:
        socket.create_connection((sys.argv[1], int(port)), 0.9).close()
        os.write(1, f"{port} ".encode())
    except OSError:
        pass
for port in sys.argv[2:]:
    threading.Thread(target=knock, args=[port]).start()
"""


@pytest.fixture(scope="session")
def reached(lab):
    """Those of HTCondor's, SSH's and the echo servers' ports that a host can connect to."""

    def scan(target, source="peer", version=4, ports=(22, 9618, *range(8000, 8006))):
        address = lab[target].address if version == 4 else lab[target].address6
        return set(map(int, lab[source].out(["python3", "-c", SCAN, address, *map(str, ports)]).split()))

    for name, host in lab.hosts.items():
        if not host.ok("systemctl is-active echo"):
            host.run(["systemd-run", "--unit=echo", "python3", "-c", ECHO])
        wait_until(lambda name=name: scan(name, name, ports=[8005]), "the echo servers")
    return scan


@pytest.fixture(scope="session")
def firewall(lab, reached):
    """Runs the role alone, with these of its options, and gives each host's result."""

    def run(hosts, *args, check=True, **options):
        variables = {f"host_firewall_{name}": value for name, value in options.items()}
        playbook = Path(__file__).parents[1] / "role.yml"
        outcome = lab.playbook(playbook, args=[f"--limit={hosts}", *args], variables=variables, check=check)
        return outcome.result(hosts) if hosts in lab.hosts else outcome

    return run


@pytest.fixture(scope="session")
def install(lab):
    def run(name, package):
        lab[name].write("/usr/sbin/policy-rc.d", "#!/bin/sh\nexit 101\n", mode="755")
        lab[name].run(f"apt-get update -qq && apt-get install -qy --no-install-recommends {package}")
        lab[name].run("systemctl reload dbus")

    return run


@pytest.fixture
def networked_job(lab, reached):
    """Starts a job in its own network, and gives a function that ends it and checks that it ran undisturbed."""
    script = """#!/bin/bash
        say() { timeout 3 bash -c "exec 3<>/dev/tcp/$1 && echo $2 >&3 && head -1 <&3" || echo closed; }
        until [ -e /run/job-may-end ]; do sleep 0.2; done
        (say 10.77.0.90/8000 beyond; say 127.0.0.1/3128 looped; say 10.77.0.21/8005 host) > result
    """
    node, jobs = lab["ep1"], []

    def start():
        node.run("rm -f /run/job-may-end")
        jobs.append(job := lab["ap1"].submit(script, request_bandwidth=100))
        job.wait_running()

        def finish():
            node.run("touch /run/job-may-end")
            assert job.wait()["ExitCode"] == 0
            assert job.read("result").split() == ["beyond", "looped", "closed"]
            assert job.read("log").count("Job executing on host") == 1 and "disconnected" not in job.read("log")

        return finish

    yield start
    for job in jobs:
        job.remove()
