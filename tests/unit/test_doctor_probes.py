"""What doctor asks of a host, and what its probes do with made-up tools."""

import json
import time

import pytest
from ansible_collections.larkpool.htcondor.plugins.action.doctor import last_words
from ansible_collections.larkpool.htcondor.plugins.module_utils import sinful
from ansible_collections.larkpool.htcondor.plugins.module_utils.condor_files import Knobs
from ansible_collections.larkpool.htcondor.plugins.module_utils.probes import config, pool, sockets
from ansible_collections.larkpool.htcondor.plugins.module_utils.probes.survey import Survey, digest
from ansible_collections.larkpool.htcondor.plugins.plugin_utils.doctor.briefs import briefs
from ansible_collections.larkpool.htcondor.plugins.plugin_utils.planner import plan_inventory

ROLES = {"cm": "central_managers", "ap": "access_points", "ep": "execute_points"}


def briefed(hosts, chosen=None, **shared):
    groups = {group: [name for name in hosts if name.startswith(stem)] for stem, group in ROLES.items()}
    variables = {
        name: {"ansible_host": f"10.1.0.{number}", "pool_name": "lab", **shared, **own}
        for number, (name, own) in enumerate(hosts.items(), 1)
    }
    plan = plan_inventory(groups, variables)
    assert not plan.errors
    return briefs(plan, chosen or hosts)


def surveyed(questions, answer=lambda command: "", **knobs):
    def tool(*command, **_):
        survey.commands.append(command)
        return True, answer(command)

    survey = Survey(questions, 1)
    survey.commands, survey.tool = [], tool
    survey.knobs.update({"FULL_HOSTNAME": "ep", "DAEMON_LIST": "MASTER STARTD", **knobs})
    return survey


@pytest.fixture
def open_ports(monkeypatch):
    monkeypatch.setattr(pool, "knock", lambda *_: "")


def test_a_worker_beside_a_forwarded_manager_pings_through_its_inner_address(monkeypatch, tmp_path):
    hosts = {"cm": {"pool_forwarded_address": "192.0.2.1"}, "ap": {"ansible_host": "192.0.2.11"}, "ep": {}}
    found = briefed(hosts, pool_zones=[{"name": "farm", "networks": ["10.1.0.0/16"], "nat": True}])
    (tmp_path / "address").write_text("<10.1.0.3:9618?CCBID=192.0.2.1:9618%3fsock%3dcollector#7>\n")
    monkeypatch.setattr(pool, "knock", lambda address, _: "" if address == "10.1.0.1" else "silent")
    survey = surveyed(found["ep"]["questions"], MASTER_ADDRESS_FILE=str(tmp_path / "address"))
    assert pool.address(survey)["lost"] == []
    assert sinful.parse(survey.commands[0][2]).ccb == ((sinful.Sinful("10.1.0.1", 9618, sock="collector"), 7),)


def test_partners_are_those_that_may_stand_in():
    failover = {"pool_failover_name": "submit", "pool_failover_spool": "/shared/spool", "pool_shared_homes": True}
    found = briefed(
        {"cm1": {}, "cm2": {}, "cm3": {"pool_negotiator": False}, "ap1": failover, "ap2": failover, "ap3": {}}
    )
    assert [found[name]["partners"] for name in ("ap2", "ap3")] == [{"SCHEDD": ["ap1", "ap2"]}, {}]
    assert found["cm1"]["partners"] == {"NEGOTIATOR": ["cm1", "cm2"]}
    assert found["cm1"]["managers"] == ["cm1", "cm2", "cm3"]


def test_only_the_manager_makes_a_query_that_forks(open_ports):
    def queries(name, chosen=None):
        questions = briefed({"cm": {}, "ap": {}, "ep": {}}, chosen)[name]["questions"]
        survey = surveyed(questions, lambda _: json.dumps([{"Machine": "EP"}]))
        answer = pool.collectors(survey)["cm"]
        assert any(command[0] == "condor_ping" for command in survey.commands) == (name != "cm")
        return answer, [(each[3], "-limit" in each) for each in survey.commands if each[0] == "condor_status"]

    answer, made = queries("cm")
    assert (made, [*answer["listing"]]) == ([("-collector", False), ("-any", False)], ["ep"])
    assert queries("ep")[1] == [("-collector", False)]
    assert queries("ep", ["ep"])[1] == [("-collector", False), ("-master", True), ("-constraint", True)]


@pytest.mark.parametrize("reports_to", ["10.1.0.1:9618", "10.1.0.1:9618?sock=collector1"])
def test_rights_are_tried_where_the_worker_reports(open_ports, reports_to):
    questions = briefed({"cm": {}, "ap": {}, "ep": {}}, pool_child_collectors=1)["ep"]["questions"]
    survey = surveyed(questions, **{"MASTER.COLLECTOR_HOST": reports_to})
    pool.collectors(survey)
    assert [command[2] for command in survey.commands if command[0] == "condor_ping"] == [f"<{reports_to}>"]


def test_targets_for_which_no_time_is_left_are_not_reachable(monkeypatch):
    monkeypatch.setattr(sockets, "knock", lambda *_: time.sleep(0.3) or "silent")
    found = sockets.connections(Survey({"targets": {f"ep{n}": ["x", 1] for n in range(2000)}}, 1))
    assert (len(found), found["ep0"], found["ep1999"]) == (2000, "silent", "untried")


def test_a_worker_without_a_shared_port_is_tried_at_its_advertised_one(monkeypatch):
    own = {"pool_shared_port": False}
    questions = briefed({"cm": {}, "ap": {}, "ep1": own, "ep2": own})["ap"]["questions"]
    monkeypatch.setattr(sockets, "knock", lambda *end: str(end))
    survey = surveyed(questions, lambda _: "ep1 <10.1.0.3:9701>\nundefined nonsense!\n")
    assert sockets.connections(survey) == {"ep1": "('10.1.0.3', 9701)", "ep2": "untried"}


def test_rivals_go_by_where_htcondor_read_each_knob(monkeypatch, tmp_path):
    (directory := tmp_path / "config.d").mkdir()
    monkeypatch.setattr(config, "CONFIG_DIR", directory)
    stray, included = directory / "99-site.conf", tmp_path / "included"
    stray.write_text(f"include : {included}\nDENY_WRITE = $(DENY_WRITE) x\nif true\nSTARTD.A = x\nB = $(B) x\nendif\n")
    included.write_text("A = x\nDENY_READ =\n")
    sources = {"A": included, "DENY_READ": included, "DENY_WRITE": stray, "STARTD.A": stray, "B": stray}
    survey = surveyed({"knobs": ["A", "B", "ALLOW_READ", "ALLOW_WRITE"]}, lambda c: f" # at: {sources[c[-1]]}, line 1")
    survey.knobs = Knobs(
        "".join(f"{k} = {'x' * (k != 'DENY_READ')}\n # at: {at}, line 1\n" for k, at in sources.items())
    )
    found = {each["knob"]: each for each in config.rivals(survey)}
    assert {knob: each["file"] for knob, each in found.items()} == {
        "A": str(included),
        "DENY_WRITE": str(stray),
        "STARTD.A": str(stray),
    }
    assert (found["A"]["last"], found["A"]["value"]) == (True, digest("x"))


@pytest.mark.parametrize(
    ("answer", "said"),
    [
        ({"module_stderr": "Shared connection to ep closed.\r\n", "module_stdout": "no python\r\n"}, "no python"),
        ({"module_stderr": "a\nno sudo\n", "module_stdout": "noise", "msg": "MODULE FAILURE"}, "no sudo"),
        ({"module_stderr": " \n", "msg": "killed"}, "killed"),
        ({"module_stderr": " \n"}, "the module ended without a word"),
    ],
)
def test_why_a_module_failed(answer, said):
    assert last_words(answer) == said
