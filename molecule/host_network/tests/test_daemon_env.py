import subprocess

import pytest

from larkpool.lab import wait_until

MODULE = "larkpool.htcondor.daemon_env"
ROOT = "/opt/trial"
PYTHON = f"{ROOT}/current/bin/python"
ARGUMENTS = {"path": ROOT, "wheelhouse": "/srv/wheelhouse"}
IMPORTS = "import pyroute2, ansible_collections.larkpool.htcondor.plugins.module_utils.rates"


@pytest.fixture
def converge(lab):
    return lambda args=(), **more: lab.module("node", MODULE, ARGUMENTS | more, args=args, check=False).result("node")


def current(node):
    return node.out(f"readlink -f {ROOT}/current")


def edit(node):
    node.run(f"echo '# edited' >>{ROOT}/current/src/larkpool/__init__.py")


def test_check_mode_on_a_bare_host(lab, converge):
    assert converge(["--check"])["changed"]
    assert not lab["node"].ok(f"test -e {ROOT}")


def test_installs_with_no_index_for_every_user(lab, converge):
    node = lab["node"]
    assert converge()["changed"]
    node.run([PYTHON, "-c", IMPORTS], user="user1")
    assert not node.ok([PYTHON, "-c", "import larkpool.lab"])
    assert node.out(f"find {ROOT}/current/src -name 'forwarding.*.pyc'")
    assert not converge()["changed"]


def test_a_failed_install_leaves_the_current_release(lab, converge):
    node = lab["node"]
    before = current(node)
    edit(node)
    node.run("cp -r /srv/wheelhouse /tmp/spoilt; for wheel in /tmp/spoilt/*.whl; do echo >>$wheel; done")
    assert "DO NOT MATCH THE HASHES" in converge(wheelhouse="/tmp/spoilt")["msg"]
    assert "need Python 3.11" in converge(python="/no/python")["msg"]
    assert node.out(f"ls -d {ROOT}/releases/*") == current(node) == before
    node.run([PYTHON, "-c", IMPORTS])


def test_an_edit_is_mended_and_a_running_process_keeps_its_release(lab, converge):
    node = lab["node"]
    first = current(node)
    script = "print(flush=True); input(); import pyroute2; print(pyroute2.__file__)"
    daemon = subprocess.Popen(node.argv([PYTHON, "-c", script], "user1"), stdin=-1, stdout=-1, text=True)
    daemon.stdout.readline()
    node.run(f"mkdir {ROOT}/releases/interrupted")
    assert converge()["reasons"] == ["src/larkpool/__init__.py was changed on the host"]
    assert not node.ok(f"test -e {ROOT}/releases/interrupted")
    assert not node.ok(f"grep edited {ROOT}/current/src/larkpool/__init__.py")
    assert converge(state="absent")["in_use"] == [first]
    assert daemon.communicate("\n", timeout=60)[0].startswith(first)
    wait_until(lambda: not converge(state="absent")["in_use"], "the release to be free")
    assert not node.ok(f"test -e {ROOT}")
