import itertools
from types import SimpleNamespace

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from larkpool.agent import port_blocks

PROJECTS = [f"p{number}" for number in range(14)]
FILES = itertools.count()


@pytest.fixture
def node(tmp_path, monkeypatch):
    monkeypatch.setattr(port_blocks.sysctls, "reserve_ports", lambda *_, **__: None)

    def make(projects, size=2048, held=(), fresh=True):
        if fresh:
            monkeypatch.setattr(port_blocks, "_FILE", tmp_path / f"{next(FILES)}.json")
        policy = SimpleNamespace(block_size=size, projects=projects)
        return port_blocks.Blocks(SimpleNamespace(policy=policy, layout=SimpleNamespace(mode="nat")), held.__contains__)

    return make


def test_a_project_keeps_its_block_when_the_inventory_changes(node):
    (before := node(["cms", "lhcb"])).follow([])
    (after := node(["atlas", "lhcb"], fresh=False)).follow([])
    assert after.by_project["lhcb"] == before.by_project["lhcb"]
    assert after.by_project["atlas"] not in before.by_project.values()


@settings(derandomize=True, deadline=None, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    st.lists(st.tuples(st.sets(st.sampled_from(PROJECTS)), st.booleans()), max_size=12),
    st.sampled_from([256, 2048, 8192]),
)
def test_a_block_changes_hands_only_when_idle_and_released(node, steps, size):
    held = set()
    blocks = node(PROJECTS, size, held)
    for running, released in steps:
        before, was_held = dict(blocks.by_project), set(held)
        blocks.follow(sorted(running))
        for project, first in blocks.by_project.items():
            assert first % size == 0 and port_blocks.START <= first <= port_blocks.END - size
            assert before.get(project) == first or (project not in before and port_blocks.key_of(first) not in was_held)
        assert running & before.keys() <= blocks.by_project.keys()
        assert len(set(blocks.by_project.values())) == len(blocks.by_project)
        if released:
            held.clear()
        held.update(map(port_blocks.key_of, blocks.by_project.values()))
