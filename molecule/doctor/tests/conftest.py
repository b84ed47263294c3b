"""Doctor's command, and ways to break a host that are undone afterwards."""

import contextlib
import json
import subprocess

import pytest

from larkpool.lab import LabError, playbooks, wait_until


class Doctor:
    def __init__(self, lab):
        self.lab = lab

    def command(self, *args):
        environment = playbooks.environment() | {"LARKPOOL_LAB": self.lab.name}
        command = ["larkpool", "doctor", *args]
        return subprocess.run(command, env=environment, stdin=subprocess.DEVNULL, capture_output=True, text=True)

    def __call__(self, *args):
        done = self.command("--json", *args)
        assert done.stdout, done.stderr
        report = json.loads(done.stdout)
        assert done.returncode == (not report["ok"])
        return report["findings"]

    def finds(self, check, hosts, *args):
        """Doctor must say this one thing and no other. Returns its cause."""
        found = self(*args)
        assert [(each["check"], each["hosts"]) for each in found] == [(check, hosts)], found
        assert found[0]["remedy"]
        return found[0]["cause"]

    def wait_healthy(self, *args):
        def healthy():
            self.last = self(*args)
            return not self.last

        try:
            wait_until(healthy, "doctor to find nothing", 120)
        except LabError as error:
            raise AssertionError(self.last) from error


@pytest.fixture(scope="session")
def doctor(lab):
    # A worker that starts before its broker takes minutes to add it to its address.
    if not lab["ep2"].ok("grep -q CCBID /var/log/condor/.master_address"):
        lab["ep2"].run("systemctl restart condor")
    (found := Doctor(lab)).wait_healthy()
    return found


@pytest.fixture
def broken(lab, doctor):
    """``with broken(host, how, mend):`` after which the site must be healthy again."""

    @contextlib.contextmanager
    def during(host, how, mend, limit="all"):
        try:
            lab[host].run(how)
            yield
        finally:
            lab[host].run(mend)
        doctor.wait_healthy(f"--limit={limit}")

    return during
