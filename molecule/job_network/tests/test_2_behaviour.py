"""A job behaves as it does without Larkpool, and can't get round its network."""

import signal

import pytest

from larkpool.lab import wait_until

FORGE = """
import socket, sys
for family, level, freebind, source, target in (
    (socket.AF_INET, socket.SOL_IP, 15, sys.argv[1], sys.argv[3]),
    (socket.AF_INET6, socket.IPPROTO_IPV6, 78, sys.argv[2], sys.argv[4]),
):
    for text, address in ((b"forged", source), (b"honest", "")):
        sender = socket.socket(family, socket.SOCK_DGRAM)
        sender.setsockopt(level, freebind, 1)
        sender.bind((address, 0))
        sender.sendto(text, (target, 9999))
"""
LISTEN = """
import socket
listener = socket.socket(socket.AF_INET6, socket.SOCK_DGRAM)
listener.bind(("::", 9999))
listener.settimeout(60)
print("listening", flush=True)
seen = []
while seen.count("honest") < 2:
    seen.append(listener.recv(100).decode())
print(*seen)
"""


def test_exit_status_and_signals_reach_the_history(node):
    failed, killed = node.submit("exit 42"), node.submit("kill -USR1 $$; sleep 5")
    assert failed.wait()["ExitCode"] == 42
    assert killed.wait()["ExitSignal"] == signal.SIGUSR1


def test_the_shim_leaves_no_trace_in_the_job(node):
    output = node.run("grep SigIgn /proc/self/status; env; ls -l /proc/$$/fd", environment="MINE=kept")
    plain = node.lab["ap1"].submit("grep SigIgn /proc/self/status", universe="local", should_transfer_files="no")
    plain.wait()
    assert output.splitlines()[0] == plain.read().strip()
    assert "MINE=kept" in output
    for trace in ("NETWORK_INTERFACE", "LC_CTYPE", "netns", "net:[", "socket:["):
        assert trace not in output


def test_a_long_job_can_use_chirp_and_be_visited(lab, node, start, undisturbed):
    script = "$(condor_config_val LIBEXEC)/condor_chirp set_job_attr Greeting 7\nsleep 25; echo late; exec sleep 900"
    job = start(node, f"PATH=/usr/bin:/bin\n{script}", want_io_proxy=True, request_bandwidth=5, stream_output=True)
    ap1, queue = lab["ap1"], node.queue_of(job)
    wait_until(lambda: job.ad().get("Greeting") == 7, "chirp to set an attribute")
    wait_until(lambda: ap1.ok(["condor_ssh_to_job", job.id, "true"], user="user1"), "the starter to take visits")
    assert queue["addresses"][0] in ap1.out(["condor_ssh_to_job", job.id, "ip address"], user="user1")
    # By now the starter has had to reach its startd with keep-alives.
    wait_until(lambda: "late" in job.read(), "the job to outlast the starter's time-out")
    wait_until(lambda: job.ad().get("NetworkOutUsage", 0) > 0, "the running job's bytes to reach its ad", interval=2)
    undisturbed(job)


def test_a_blocked_job_streams_is_visited_and_returns_its_output(lab, node, start):
    rule = {"action": "block", "users": ["user1"]}
    node.ask("rule", rule=rule, present=True, apply=True)
    try:
        job = start(
            node, "echo early; until [ -e done ]; do /bin/sleep 0.2; done; echo late >result", stream_output=True
        )
        wait_until(lambda: "early" in job.read(), "streamed output")
        visit = ["condor_ssh_to_job", job.id]
        wait_until(lambda: lab["ap1"].ok([*visit, "true"], user="user1"), "the starter to take visits")
        assert not lab["ap1"].ok([*visit, "ping -c 1 -W 1 wan"], user="user1")
        lab["ap1"].run([*visit, "touch done"], user="user1", check=False)
        assert (job.wait()["NumShadowStarts"], job.read("result")) == (1, "late\n")
    finally:
        node.ask("rule", rule=rule, present=False, apply=True)


@pytest.mark.parametrize("resolver", ["127.0.0.1", "127.0.0.53"])
def test_a_job_reaches_a_resolver_and_a_proxy_on_the_hosts_loopback(ep1, resolver):
    host, saved = ep1.host, ep1.host.out("cat /etc/resolv.conf")
    services = {
        "resolver": f"dnsmasq -k --no-resolv --bind-interfaces -a {resolver} --address=/far.test/192.0.2.7",
        "proxy": "python3 -m http.server --bind 127.0.0.1 3128",
        "private": "python3 -m http.server --bind 127.0.0.1 3129",
    }
    try:
        for name, command in services.items():
            host.run(f"systemd-run --collect --unit {name} {command}")
        host.write("/etc/resolv.conf", f"nameserver {resolver}\n")
        wait_until(lambda: host.ok("getent ahostsv4 far.test && curl -s 127.0.0.1:3128 127.0.0.1:3129"), "servers")
        output = ep1.run(
            "getent ahostsv4 far.test | head -1\n"
            "RES_OPTIONS=use-vc getent ahostsv4 far.test | head -1\n"
            "curl -so /dev/null -w '%{http_code} ' 127.0.0.1:3128\n"
            "curl -so /dev/null -w '%{http_code} ' 127.0.0.1:3129\n"
            "python3 -m http.server --bind 127.0.0.1 3130 >/dev/null &\n"
            "curl -so /dev/null -w '%{http_code}' --retry 20 --retry-delay 1 --retry-connrefused 127.0.0.1:3130",
            environment="PATH=/usr/bin",
        )
    finally:
        host.write("/etc/resolv.conf", f"{saved}\n")
        host.run(["systemctl", "stop", *services])
    assert output.count("192.0.2.7") == 2
    assert output.endswith("200 000 200")


def test_a_job_can_reach_neither_its_limit_nor_the_agent(ep1):
    output = ep1.run(
        "PATH=/usr/bin:/usr/sbin\n"
        "ip address add 10.255.240.99/32 dev eth0 || echo refused\n"
        "nsenter --net=/proc/1/ns/net true || echo refused\n"
        "ovs-vsctl --timeout 2 list queue || echo refused\n"
        "for name in shim control health; do\n"
        '  python3 -c "import socket; s = socket.socket(socket.AF_UNIX); s.settimeout(30);'
        " s.connect('/run/larkpool/$name.sock'); assert s.recv(1)\" || echo refused\n"
        "done",
        request_bandwidth=1,
    )
    assert output.split() == ["refused"] * 6


def test_not_even_root_in_a_namespace_can_pass_as_another_job(lab, ep1, start, background):
    victim, forger, wan = start(ep1), start(ep1, user="user2"), lab["wan"]
    stolen = ep1.queue_of(victim)["addresses"]
    listener = background(wan, ["python3", "-c", LISTEN])
    assert listener.stdout.readline() == "listening\n"
    ep1.inside(forger, f"ip address add {stolen[0]}/32 dev eth0")
    ep1.inside(forger, f"python3 - {' '.join(stolen)} {wan.address} {wan.address6}", input=FORGE)
    assert listener.stdout.read().split() == ["honest", "honest"]


def test_a_shaped_node_takes_no_docker_job(lab, ep1):
    job = ep1.submit("true", **{"+WantDocker": True})
    try:
        analysis = lab["ap1"].out(
            ["condor_q", "-better-analyze", "-reverse", "-machine", "slot1@ep1", job.id], user="user1"
        )
    finally:
        job.remove()
    assert "0 (0.00 %) match both slot and job requirements" in analysis
    assert "WantDocker" in analysis
