"""Jobs that prove a path, in the scenario's lab or in one of another layout."""

import contextlib
from concurrent.futures import ThreadPoolExecutor

import pytest
from ansible_collections.larkpool.htcondor.plugins.module_utils import sinful

from larkpool.lab import Lab, wait_until

# It returns what was sent with it, names its network namespace and stays until the test has looked.
SCRIPT = "cat input >result; readlink /proc/self/ns/net; until [ -e {} ]; do sleep 0.2; done"


class Proof:
    """A job from one access point on one execute point."""

    def __init__(self, lab, access_point, execute_point, shaped=True):
        self.ap, self.ep, self.shaped = lab[access_point], lab[execute_point], shaped
        self.flag = f"/run/release-{access_point}"
        self.ep.run(f"rm -f {self.flag}")
        self.job = self.ap.submit(
            SCRIPT.format(self.flag),
            files={"input": "sent"},
            transfer_input_files="input",
            requirements=f'regexp("^{execute_point}", Machine)',
            **({"request_bandwidth": 10} if shaped else {}),
        )

    def shell(self):
        """What a user's shell in the running job says."""

        def attempt():
            done = self.ap.run(["condor_ssh_to_job", self.job.id, "cat input"], user="user1", check=False, timeout=60)
            # The queue has a new starter's address a moment after the job has begun.
            return "-auto-retry" not in done.stderr and (done.stdout or done.stderr)

        return wait_until(attempt, f"a shell on {self.ep.name}", 60, 1)

    def finish(self):
        self.job.wait_running()
        self.ep.run(f"touch {self.flag}")
        assert self.job.wait()["ExitCode"] == 0
        assert self.job.read("result") == "sent"
        assert self.job.read("log").count("Job executing on host") == 1
        assert (self.job.read().strip() != self.ep.out("readlink /proc/1/ns/net")) == self.shaped


@pytest.fixture
def prove():
    proofs = []

    def start(*args, **options):
        proofs.append(Proof(*args, **options))
        return proofs[-1]

    yield start
    for proof in proofs:
        if proof.ap.pid:
            proof.job.remove()


@pytest.fixture(scope="session")
def together():
    def run(function, items):
        with ThreadPoolExecutor(4) as pool:
            return list(pool.map(function, items))

    return run


@pytest.fixture(scope="session")
def advertised():
    """The address of a host's master, as the collector has it."""

    def address(lab, host):
        query = ["condor_status", "-master", "-constraint", f'regexp("^{host}", Machine)', "-af", "MyAddress"]
        return sinful.parse(wait_until(lambda: lab["cm1"].out(query), f"{host} to be in the collector"))

    return address


@pytest.fixture(scope="session")
def layout(lab, inventory):
    """``with layout(name) as other``: a converged lab of that inventory in layouts/."""

    @contextlib.contextmanager
    def build(name):
        other = Lab(f"{lab.name}-2")
        with other.borrowed():
            other.up(inventory.with_name("layouts") / f"{name}.yml")
            other.converge()
            yield other

    return build
