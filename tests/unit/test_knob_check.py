import contextlib

import pytest
from ansible_collections.larkpool.htcondor.plugins.module_utils import classad_syntax
from ansible_collections.larkpool.htcondor.plugins.plugin_utils import knob_names
from ansible_collections.larkpool.htcondor.plugins.plugin_utils.knob_check import MAX_KNOBS, check_knobs
from hypothesis import assume, given, settings
from hypothesis import strategies as st

SEEDED = settings(derandomize=True, database=None, deadline=None)


def said(knobs, **options):
    return " | ".join(f"{found.knob}: {found.message}. {found.remedy}" for found in check_knobs(knobs, **options))


@pytest.mark.parametrize(
    "knobs",
    [
        {"start": '($(START)) && Owner != "bob"', "SCHEDD.MAX_JOBS_RUNNING": "010", "MAX_SCHEDD_LOG": "10 Mb"},
        {"START": "a $(SET_ELSEWHERE)", "RANK": "$(PREFIX) b", "PREEMPT": "Slot$(N)_State == $INT(X) + $(Y:(1))"},
        {"START": "a $(MORE)", "MORE": "&& b", "RANK": "a $(NONE)", "NONE": None},
        {"START": "a &&\n  # why\n  b\n", "STARTD.RANK": "$(RANK) + 1", "RANK": 1},
        {"MY_SITE": "anything (", "MINUTE": 60, "HOUR": "(60 * $(MINUTE))"},
        {"STARTS": "1", "START": "$(STARTS) > 0"},
        {"Site": '"Lincoln NE"', "HasCvmfs": True, "STARTD_ATTRS": "$(STARTD_ATTRS) Site HasCvmfs"},
        {"SEC_ADVERTISE_STARTD_ENCRYPTION": "REQUIRED", "SHADOW_DEBUG": "D_FULLDEBUG", "DENY_WRITE": "*.example.org"},
        {"STARTD_CRON_X_PERIOD": "5m", "SLOT_TYPE_12": "cpus=50%", "SLOT_TYPE_1_START": "true", "SLOT2_USER": "u"},
        {"GROUP_QUOTA_group_a.sub": 10, "GROUP_QUOTA_DYNAMIC_b": 0.5, "MATLAB_LIMIT": 3},
        {"COLLECTOR2": "$(COLLECTOR)", "COLLECTOR2_ARGS": "-f", "COLLECTOR2.COLLECTOR_LOG": "x"},
        {"SUBMIT_REQUIREMENT_NAMES": "a b", "SYSTEM_PERIODIC_HOLD_NAMES": ["a", "b"], "ENABLE_IPV6": "auto"},
        {"use FEATURE": ["gpus", "PartitionableSlot(1, 50%)"], "use policy:Hold_If_Memory_Exceeded": True},
        {"START": "mine(1)", "CLASSAD_USER_LIBS": "/usr/lib/mine.so"},
    ],
)
def test_good_settings_raise_no_alarm(knobs):
    assert said(knobs) == ""


@pytest.mark.parametrize(
    ("knobs", "words"),
    [
        ({"START": "(a && b"}, "expected ')'"),
        ({"startd.start": 'Owner = "bob"'}, "compare with =="),
        ({"START": "a and b"}, "write &&"),
        ({"START": "True # for now"}, "a line of its own"),
        ({"START": "$(A) && $(B)", "A": "x >", "B": "y"}, "START: the expression is broken"),
        ({"START": "$(UNKNOWN_HERE) &&"}, "found the end"),
        ({"START": 'regex("a", Owner)'}, "Did you mean regexp()"),
        ({"SYSTEM_PERIODIC_HOLD_Big_REASON": "too big"}, "double quotes"),
        ({"Site": "Lincoln NE", "STARTD_ATTRS": "Site"}, "Site: the expression is broken"),
        ({"MEMORY": "16GB"}, "not a number"),
        ({"USE_SHARED_PORT": "yes"}, "Write true"),
        ({"NUM_CPU": 4}, "Did you mean NUM_CPUS?"),
        ({"MAX_RUNNING_JOBS": 4}, "Did you mean MAX_JOBS_RUNNING?"),
        ({"MAX_JOB_RETIREMENT_TIME": 4}, "Did you mean MAXJOBRETIREMENTTIME?"),
        ({"DAEMON_LSIT": "$(DAEMON_LSIT) X"}, "Did you mean DAEMON_LIST?"),
        ({"ALLOW_WRTIE": "*"}, "Did you mean ALLOW_WRITE?"),
        ({"SEC_DEFUALT_INTEGRITY": "REQUIRED"}, "Did you mean SEC_DEFAULT_INTEGRITY?"),
        ({"STARTD_CRON_MY_JOB_EXECUTEABLE": "x"}, "Did you mean STARTD_CRON_MY_JOB_EXECUTABLE?"),
        ({"JOB_TRANSFORM_NAME": "x"}, "Did you mean JOB_TRANSFORM_NAMES?"),
        ({"SCHED.MAX_JOBS_RUNNING": 1}, "Did you mean SCHEDD?"),
        ({"IsDesktop": True, "START": "$(IsDeskop)"}, "Did you mean $(ISDESKTOP)?"),
        ({"use feature": "GPU"}, "Did you mean FEATURE:GPUs?"),
        ({"ENABLE_ADDRESS_REWRITING": True}, "removed"),
        ({"HOSTALLOW_WRITE": "*"}, "removed"),
        ({"SITE_HOOK_JOB_EXIT": "/bin/true"}, "freeze"),
        ({"Start": True, "START": False}, "same knob as Start"),
        ({"A": "$(B)", "B": "$(A)"}, "A -> B -> A"),
        ({"A": {"b": 1}}, "not a mapping"),
    ],
)
def test_mistakes_are_named(knobs, words):
    assert words in said(knobs)


def test_an_admin_can_insist():
    knobs = {"NUM_CPU": 4, "Start": "((", "use feature": "Future"}
    assert len(check_knobs(knobs)) == 3
    assert said(knobs, unchecked=["num_cpu", "START", "future"]) == ""


@pytest.mark.parametrize(("version", "warning"), [("", True), ("23.9.6", True), ("25.0.3", False), ("25.x", False)])
def test_a_lately_removed_knob_is_an_error_only_where_it_is_known_to_be_gone(version, warning):
    (found,) = check_knobs({"JOB_ROUTER_ENTRIES": "x"}, version=version)
    assert found.warning is warning


@pytest.mark.parametrize(
    "knobs",
    [
        {f"K{n}": 1 for n in range(MAX_KNOBS + 1)},
        {"K0": "x" * 1000} | {f"K{n + 1}": f"$(K{n})$(K{n})" for n in range(60)},
        {f"K{n}": f"$(K{n + 1})" for n in range(300)},
        {"START": "(" * 100_000},
        {"START": "a ? " * 100_000},
    ],
)
def test_sizes_past_the_limits_are_refused(knobs):
    assert "limit" in said(knobs) or "deep" in said(knobs)


@SEEDED
@given(st.sampled_from(sorted(knob_names.catalogue()["knobs"])), st.integers(0, 99))
def test_a_dropped_letter_is_noticed(name, at):
    at %= len(name)
    slip = name[:at] + name[at + 1 :]
    assume(len(slip) > 4 and name[at].isalpha() and not knob_names.is_known(slip))
    assert check_knobs({slip: 1})


@SEEDED
@given(st.text("a1 .,;:?=!&-()[]{}\"'\\/*$\x01", max_size=30))
def test_any_text_gets_a_verdict(text):
    with contextlib.suppress(classad_syntax.ExpressionError):
        assert isinstance(classad_syntax.parse(text), set)
    assert all(found.knob == "START" for found in check_knobs({"START": text}))
