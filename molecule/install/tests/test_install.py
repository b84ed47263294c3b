import importlib.metadata
import json
import re
from pathlib import Path

import pytest

from larkpool.lab import Lab

SITE = ("ansible-playbook", "larkpool.htcondor.site")


def changes(process):
    return int(re.search(r"changed=(\d+)", process.stdout.rpartition("PLAY RECAP")[2])[1])


def call(install, module, arguments="", **options):
    output = install.run("ansible", install.form, "-m", module, "-a", arguments, **options).stdout
    return json.loads(output.partition("=>")[2])


def payload(root):
    folders = ("meta", "playbooks", "plugins", "roles", "src", "inventories")
    paths = (path for folder in folders for path in (root / folder).rglob("*"))
    return {str(path.relative_to(root)) for path in paths if path.is_file() and path.suffix != ".pyc"}


@pytest.fixture(scope="session")
def host(lab, install):
    """A host that was bare Debian, went through check mode untouched, and is now a pool."""
    host = lab[install.form]
    untouched = "! dpkg --status condor && ! dpkg --status openvswitch-switch && ! test -e /etc/condor"
    assert host.ok(untouched)
    assert changes(install.run(*SITE, "--check", "--diff")) > 0
    assert host.ok(untouched)
    assert changes(install.run(*SITE)) > 0
    return host


def test_galaxy_lists_the_whole_collection(install, source):
    listing = json.loads(install.run("ansible-galaxy", "collection", "list", "--format=json").stdout)
    (place,) = (Path(path) for path, collections in listing.items() if "larkpool.htcondor" in collections)
    assert place.is_relative_to(install.home)
    assert listing[str(place)]["larkpool.htcondor"]["version"] == importlib.metadata.version("larkpool")
    assert payload(place / "larkpool/htcondor") == payload(source)


def test_every_module_and_role_has_a_manual(install, source):
    for kind, folder in (("module", "plugins/modules"), ("role", "roles")):
        names = {f"larkpool.htcondor.{path.stem}" for path in (source / folder).glob("[a-z]*")}
        assert set(json.loads(install.run("ansible-doc", "--json", "--type", kind, *names).stdout)) == names


def test_packages_and_daemons_are_installed(host, infra):
    view = infra(host.name)
    assert view.package("condor").is_installed
    for unit in ("condor", "openvswitch-switch", "larkpool-agent"):
        assert view.service(unit).is_running
        assert view.service(unit).is_enabled


def test_a_second_run_changes_nothing(host, install):
    assert changes(install.run(*SITE)) == 0


def test_a_job_runs_in_a_network_of_its_own_and_is_held_to_its_rate(host):
    host.run("DEBIAN_FRONTEND=noninteractive apt-get install --yes iperf3")
    job = host.submit("readlink /proc/self/ns/net >&2; iperf3 -c wan -R -t 2 --json", request_bandwidth=10)
    assert job.wait()["ExitCode"] == 0
    assert job.read("err").startswith("net:")
    assert job.read("err").strip() != host.out("readlink /proc/self/ns/net")
    assert 0 < json.loads(job.read())["end"]["sum_received"]["bits_per_second"] < 11e6


def test_modules_and_action_plugins_answer_ad_hoc(host, install):
    assert call(install, "larkpool.htcondor.job_queue_info")["jobs"] == []
    # Only the action plugin, which sends the daemons' source, can tell that the host has this very release.
    assert not call(install, "larkpool.htcondor.daemon_env", "wheelhouse=/srv/wheelhouse")["changed"]


@pytest.mark.parametrize("install", ["git"], indirect=True)
def test_short_names_work_from_the_checkout(host, install, source):
    options = {"cwd": source, "env": install.env | {"ANSIBLE_HOME": str(install.home / "nothing-installed")}}
    options["env"]["HOME"] = options["env"]["ANSIBLE_HOME"]
    assert call(install, "job_queue_info", **options)["jobs"] == []
    assert not call(install, "daemon_env", "wheelhouse=/srv/wheelhouse", **options)["changed"]


@pytest.mark.parametrize("install", ["wheel"], indirect=True)
def test_the_command_works_from_the_wheel_without_a_warning(install, lab):
    assert install.run("larkpool", "plan", "-i", "hosts.ini", "--out", "plan").stderr == ""
    assert list((install.home / "plan/wheel").rglob("*.conf"))

    other = Lab(f"{lab.name}-wheel")
    with other.borrowed():
        up = install.run("larkpool", "lab", "up", "hosts.ini", env=install.env | {"LARKPOOL_LAB": other.name})
        assert "warning" not in (up.stdout + up.stderr).lower()
        assert "slot1@wheel" in other["wheel"].out("condor_status", user="user1")
    assert "one of: demo" in install.run("larkpool", "lab", "up", "dmeo", check=False).stderr
