"""The decisions that are made on a host: file sets, restarts, versions and tokens."""

import itertools

import pytest
from ansible_collections.larkpool.htcondor.plugins.module_utils import idtokens
from ansible_collections.larkpool.htcondor.plugins.module_utils.condor_files import HEADER, SITE_FILES, FileSet, Knobs
from ansible_collections.larkpool.htcondor.plugins.module_utils.condor_package import repository_text
from ansible_collections.larkpool.htcondor.plugins.module_utils.condor_restarts import needs_restart, unapplied
from ansible_collections.larkpool.htcondor.plugins.module_utils.condor_tools import CondorError
from ansible_collections.larkpool.htcondor.plugins.module_utils.condor_versions import newest, parse_version
from hypothesis import given, settings
from hypothesis import strategies as st

seeded = settings(derandomize=True, deadline=None, database=None)


def test_a_swap_prunes_only_its_own_files_and_is_then_done(tmp_path):
    for name in ("10-larkpool-a.conf", "20-larkpool-old.conf", "20-larkpool-old.conf.bak", "50-ce.conf"):
        (tmp_path / name).write_bytes(b"A = \xff\n")
    (tmp_path / "95-operator").write_text(HEADER)
    wanted = {"10-larkpool-a.conf": "A = 2\n"}
    FileSet(wanted, SITE_FILES, tmp_path).swap()
    left = sorted(path.name for path in tmp_path.iterdir())
    assert left == ["10-larkpool-a.conf", "20-larkpool-old.conf.bak", "50-ce.conf", "95-operator"]
    assert not FileSet(wanted, SITE_FILES, tmp_path).changes
    (tmp_path / "10-larkpool-a.conf").chmod(0o666)
    assert list(FileSet(wanted, SITE_FILES, tmp_path).changes) == list(wanted)
    assert "50-ce.conf" not in FileSet({}, "*", tmp_path).changes


@pytest.mark.parametrize("name", ["../condor_config", ".hidden", "a b", "", "backup~", "x.rpmnew", "x.dpkg-old"])
def test_a_name_that_htcondor_would_not_read_is_refused(tmp_path, name):
    with pytest.raises(CondorError, match="can't name a file"):
        FileSet({name: ""}, directory=tmp_path)


def test_a_dump_is_read_with_its_blocks_and_sources():
    knobs = Knobs("# head\nA @=end\n   x\n   y = 2\n@end\n # at: /d/50-x, line 4\n # raw: \nb = \n # at: <Default>\n")
    assert knobs == {"A": "   x\n   y = 2", "B": ""}
    assert knobs.sources == {"A": "50-x", "B": "<Default>"}


@pytest.mark.parametrize(
    ("knob", "daemon", "restart"),
    [
        ("num_cpus", "STARTD", True),
        ("NUM_CPUS", "SCHEDD", False),
        ("STARTD.MEMORY", "STARTD", True),
        ("TOOL.NETWORK_INTERFACE", "STARTD", False),
        ("MACHINE_RESOURCE_Bandwidth", "STARTD", True),
        ("NETWORK_INTERFACE", "COLLECTOR", True),
        ("START", "STARTD", False),
        ("SLOT_TYPE_1_START", "STARTD", False),
    ],
)
def test_the_restart_table(knob, daemon, restart):
    assert needs_restart(knob, {daemon}) == restart


@seeded
@given(st.lists(st.dictionaries(st.sampled_from(["MEMORY", "NUM_CPUS", "START"]), st.sampled_from("123")), min_size=2))
def test_after_any_edits_what_waits_is_what_differs_from_the_running_daemon(history):
    waiting = {}
    for before, after in itertools.pairwise(history):
        waiting = unapplied(waiting, before, after, {"STARTD"})
    assert set(waiting) == {knob for knob in ("MEMORY", "NUM_CPUS") if history[0].get(knob) != history[-1].get(knob)}


@pytest.mark.parametrize(
    ("typed", "chosen"),
    [
        (25.0, "25.0.13-1"),
        ("25.X", "25.10.1-1"),
        (25, "25.10.1-1"),
        ("v25.0.9", "25.0.9-1"),
        ("25.1", None),
        (23.9, "23.9.6+dfsg-2.1"),
    ],
)
def test_the_newest_package_of_a_version(typed, chosen):
    packaged = ["23.9.6+dfsg-2.1", "25.0.9-1", "25.0.13-1", "25.9.1-1", "25.10.1-1"]
    assert newest(packaged, parse_version(typed)) == chosen


def test_repositories():
    release = {"ID": "ubuntu", "VERSION_CODENAME": "noble", "VERSION_ID": "9.4"}
    assert "URIs: https://m/ubuntu/25.x\nSuites: noble\n" in repository_text("apt", release, "https://m", "25.3.1")
    assert "baseurl=https://m/25.0/el9/$basearch/release\ngpgcheck=1" in repository_text(
        "dnf", release, "https://m", "25"
    )


@seeded
@given(st.text(), st.text())
def test_a_token_carries_its_claims_and_other_text_has_none(subject, other):
    assert idtokens.claims_of(idtokens.mint(idtokens.new_key(), {"sub": subject}))["sub"] == subject
    assert "sub" not in idtokens.claims_of(other)
