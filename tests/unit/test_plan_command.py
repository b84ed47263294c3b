"""`larkpool plan` on inventories as they lie on disk."""

import json
import subprocess
import sys
from pathlib import Path

from ansible.parsing.vault import VaultLib, VaultSecret

INI = """\
[central_managers]
cm ansible_host=192.0.2.1
[execute_points]
ep[1:2] pool_gpus=Yes
[access_points]
cm
[all:vars]
pool_name={{ domain }}
domain=lab.example
"""
YAML = """\
all: {vars: {pool_name: lab.example}}
central_managers: {hosts: {cm: {ansible_host: 192.0.2.1}}}
access_points: {hosts: {cm: }}
execute_points: {hosts: {ep1: , ep2: }, vars: {pool_gpus: true}}
"""


def plan(directory, text, *options, name="hosts.ini"):
    (directory / name).write_bytes(text.encode())
    command = [Path(sys.executable).with_name("larkpool"), "plan", "-i", name, *options]
    return subprocess.run(command, cwd=directory, capture_output=True, text=True, check=False)


def test_ini_and_yaml_give_one_plan(tmp_path):
    report = json.loads(plan(tmp_path, INI.replace("\n", "\r\n"), "--json").stdout)
    assert report == json.loads(plan(tmp_path, YAML, "--json", name="hosts.yml").stdout)
    assert "use feature : GPUs" in report["hosts"]["ep2"]["files"]["10-larkpool-pool.conf"]


def test_a_shared_template_gives_each_host_its_own_value(tmp_path):
    text = INI + "short={{ inventory_hostname }}\npool_config={'A': '{{ short }}', 'B': '{{ groups.all | length }}'}\n"
    hosts = json.loads(plan(tmp_path, text, "--json").stdout)["hosts"]
    assert all(f"A = {name}\nB = 3\n" in "".join(host["files"].values()) for name, host in hosts.items())


def test_out_follows_the_inventory_and_spares_other_files(tmp_path):
    assert plan(tmp_path, INI, "--out", "out").returncode == 0
    (tmp_path / "out/ep1/notes").touch()
    assert plan(tmp_path, INI.replace("ep[1:2]", "ep1"), "--out", "out", "-e", "domain=x.org").returncode == 0
    assert sorted(path.name for path in (tmp_path / "out").iterdir()) == ["cm", "ep1"]
    assert (tmp_path / "out/ep1/notes").exists()
    assert "UID_DOMAIN = x.org" in (tmp_path / "out/ep1/10-larkpool-pool.conf").read_text()


def test_errors_name_their_cause_and_write_nothing(tmp_path):
    done = plan(tmp_path, INI.replace("domain=", "pool_gpu="), "--out", "out")
    assert done.returncode == 1
    assert "'domain' is undefined" in done.stderr
    assert "Did you mean pool_gpus?" in done.stderr
    assert not (tmp_path / "out").exists()


def test_broken_yaml_is_reported_with_its_line(tmp_path):
    (error,) = json.loads(plan(tmp_path, "all:\n\tvars: {}\n", "--json", name="hosts.yml").stdout)["errors"]
    assert error["message"].startswith("line 2: ")


def test_a_value_from_the_vault(tmp_path):
    secret = VaultLib([("default", VaultSecret(b"open"))]).encrypt("secret.example").decode()
    (tmp_path / "password").write_text("open")
    (tmp_path / "group_vars").mkdir()
    (tmp_path / "group_vars/all.yml").write_text(json.dumps({"pool_name": {"__ansible_vault": secret}}))
    assert "TRUST_DOMAIN = secret.example" in plan(tmp_path, INI, "--json", "--vault-password-file=password").stdout
    assert "vault's password" in plan(tmp_path, INI).stderr


def playbook(directory, inventory, name):
    """Runs with no way to reach a host."""
    (directory / "hosts.ini").write_text(inventory)
    command = [
        Path(sys.executable).with_name("ansible-playbook"),
        "-ihosts.ini",
        "-eansible_ssh_executable=false",
        name,
    ]
    done = subprocess.run(command, cwd=directory, stdin=subprocess.DEVNULL, capture_output=True, text=True, check=False)
    assert done.returncode
    assert "UNREACHABLE" not in done.stdout
    return done.stdout


def test_the_playbook_stops_at_an_error_before_any_connection(tmp_path):
    output = playbook(tmp_path, INI.replace("pool_gpus", "pool_gpu"), "larkpool.htcondor.site")
    assert "ep1, ep2: pool_gpu: no such variable. Did you mean pool_gpus?" in output


def test_a_plays_variable_is_refused_and_not_ignored(tmp_path):
    play = {"hosts": "cm", "gather_facts": False, "vars": {"pool_gpus": True}, "roles": ["larkpool.htcondor.pool"]}
    (tmp_path / "own.yml").write_text(json.dumps([play]))
    assert "pool_gpus: set for a play or role" in playbook(tmp_path, INI, "own.yml")
