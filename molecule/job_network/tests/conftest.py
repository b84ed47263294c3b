"""A view of each shaped node, and jobs that stay until a test lets them go."""

import json
import shlex
import subprocess

import pytest

from larkpool.lab import wait_until

ASK = (
    "import json, sys\n"
    "from ansible_collections.larkpool.htcondor.plugins.module_utils.daemons import AGENT\n"
    "print(json.dumps(AGENT.ask(sys.argv[1], **json.loads(sys.argv[2]))))"
)
PAYLOAD_SHARE = 0.956


class Node:
    def __init__(self, lab, name):
        self.lab, self.name, self.host = lab, name, lab[name]

    def submit(self, script, **commands):
        return self.lab["ap1"].submit(script, requirements=f'regexp("^{self.name}", Machine)', **commands)

    def run(self, script, **commands):
        """Run a job that must succeed, and return its output."""
        job = self.submit(script, **commands)
        assert job.wait()["ExitCode"] == 0, job.read("err")
        return job.read()

    def ask(self, command, **arguments):
        return json.loads(
            self.host.out(["/opt/larkpool/current/bin/python", "-c", ASK, command, json.dumps(arguments)])
        )

    def queue_of(self, job):
        def find():
            return next((each for each in self.ask("jobs")["jobs"] if each["job"] == job.id), None)

        return wait_until(find, f"the agent to have job {job.id}")

    def inside(self, job, command, **options):
        return self.host.run(f"ip netns exec {self.queue_of(job)['namespace']} sh -c {shlex.quote(command)}", **options)

    def goodput(self, job, options="", server="wan", port=5201):
        """In Mbit/s, from within a running job's namespace."""
        done = self.inside(job, f"iperf3 --json --client {server} --port {port} --time 2 --length 4k {options}")
        return json.loads(done.stdout)["end"]["sum_received"]["bits_per_second"] / 1e6

    def assert_capped(self, job, rate, server="wan"):
        for port, options in ((5201, ""), (5202, "--reverse")):
            assert_near(self.goodput(job, options, server, port), rate)

    def advertised(self, attribute):
        constraint = f'PartitionableSlot && regexp("^{self.name}", Machine)'
        return self.lab["cm1"].out(["condor_status", "-constraint", constraint, "-af", attribute])

    def wait_healthy(self):
        wait_until(lambda: self.advertised("LarkpoolNetworkReady") == "true", f"{self.name} to take jobs")

    def restart_agent(self):
        self.host.run("systemctl restart larkpool-agent")
        asking = ["/opt/larkpool/current/bin/python", "-c", ASK, "status", "{}"]
        wait_until(lambda: '"problem": ""' in self.host.out(asking, check=False), "the agent to be ready")

    def holdings(self):
        """How many of each thing the node has for jobs."""
        counts = {
            "namespaces": "ls /run/netns | grep -c larkj",
            "veths": "ip -o link | grep -c ': larkj'",
            "ports": "ovs-vsctl list-ports larkpool0 | grep -c larkj",
            "queue rows": "echo $(( $(ovs-vsctl --bare --columns=_uuid list queue | grep -c .) / 2 - 1 ))",
            "classes": "echo $(( $(tc class show dev lark-in | grep -c 'class htb') - 2 ))",
            "flows": "ovs-ofctl dump-flows larkpool0 | grep -c nw_dst=127.76",
        }
        return {name: int(self.host.out(command, check=False)) for name, command in counts.items()}

    def assert_nothing_leaks(self):
        def tidy():
            counts = set(self.holdings().values())
            return len(counts) == 1 and 0 < counts.pop() <= 8 and not self.host.out("ls /run/larkpool/jobs")

        wait_until(tidy, f"{self.name} to hold only its ready namespaces", interval=1)


def assert_near(measured, rate):
    """A cap is strict. The floor is loose, as the machine may be busy; the benchmarks measure accuracy."""
    assert 0.6 * rate < measured < 1.04 * rate * PAYLOAD_SHARE


@pytest.fixture(scope="session")
def near():
    return assert_near


@pytest.fixture(scope="session")
def ep1(lab):
    """HTCondor 23.9, reached directly."""
    return Node(lab, "ep1")


@pytest.fixture(scope="session")
def ep2(lab):
    """HTCondor 25, reached through CCB."""
    return Node(lab, "ep2")


@pytest.fixture(params=["ep1", "ep2"])
def node(request):
    return request.getfixturevalue(request.param)


@pytest.fixture
def start():
    """``start(node, ...)`` gives a running job that lasts as long as the test."""
    jobs = []

    def start_job(node, script="exec sleep 900", **commands):
        jobs.append(node.submit(script, **commands))
        jobs[-1].wait_running()
        return jobs[-1]

    yield start_job
    for job in jobs:
        job.remove()


@pytest.fixture(scope="session")
def undisturbed():
    def check(job):
        ad = job.ad()
        assert (ad["JobStatus"], ad["NumShadowStarts"]) == (2, 1)

    return check


@pytest.fixture
def background():
    """``background(host, command)`` gives a process that ends with the test, at the latest."""
    processes = []

    def spawn(host, command):
        processes.append(subprocess.Popen(host.argv(["timeout", "120", *command]), stdout=subprocess.PIPE, text=True))
        return processes[-1]

    yield spawn
    for process in processes:
        process.communicate()
