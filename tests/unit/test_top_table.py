import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from larkpool.top.table import frame, harmless

SWITCH = {"name": "core", "in_step": True, "problem": "", "table_size": None}
SWITCH |= {"flows_without_room": 0, "flows_refused": 0, "refused": []}
SENDER = {"host": "ep1", "user": "ada@site", "queue": "cms", "rate_out": 7.984, "rate_in": None}


def queue(name, rate_out, **more):
    counts = {"rate_out": rate_out, "rate_in": 0.0, "drops_out": 3, "drops_in": 1}
    return {"switch": "core", "name": name, "rate": 0.96, "max_rate": 24, **counts, **more}


def job(**more):
    return {**SENDER, "job": "12.0", "rules": [], **more}


def transfer(**more):
    return {**SENDER, "service": "gridftp", "path": "/data/f", "connections": [[], []], **more}


def answer(jobs=(), transfers=(), **more):
    found = {"controller": "cm1", "hosts_reporting": 4, "hosts_silent": [], "switches": [SWITCH], "queues": []}
    counts = {"job_count": len(jobs), "transfer_count": len(transfers)}
    return {**found, "jobs": jobs, "transfers": transfers, **counts, **more}


def test_a_frame_has_the_busiest_queue_first_and_counts_what_the_limit_left_out():
    queues = [queue("unclassified", 0.0), queue("control", 0.01), queue("cms", 8.0)]
    assert frame(answer([job(rules=["block ada"])], [transfer()], queues=queues, job_count=3)) == [
        "Controller cm1: 4 reporting, 3 jobs, 1 transfer. Rates in Mbit/s.",
        "",
        "QUEUE         SWITCH     OUT      IN  GUARANTEE  MAXIMUM   DROPS",
        "cms           core      8.00    0.00       0.96       24       4",
        "unclassified  core      0.00    0.00       0.96       24       4",
        "control       core      0.01    0.00       0.96       24       4",
        "",
        "JOB   HOST  USER      QUEUE     OUT      IN  RULES",
        "12.0  ep1   ada@site  cms      7.98       -  block ada",
        "... and 2 more",
        "",
        "TRANSFER  HOST  USER      QUEUE     OUT      IN  STREAMS  PATH",
        "gridftp   ep1   ada@site  cms      7.98       -        2  /data/f",
    ]


def test_what_a_hardware_switch_does_not_say_is_not_shown_as_zero():
    silent = {"switch": "edge", "name": "cms", **dict.fromkeys(("rate_out", "rate_in", "drops_out", "drops_in"))}
    assert frame(answer(queues=[silent]))[-1].split() == ["cms", "edge", *"-----"]


def test_trouble_comes_first():
    switch = {**SWITCH, "in_step": False, "problem": "it has not connected", "table_size": 100}
    switch |= {"flows_refused": 2, "refused": [{"flow": "", "reason": "bad match"}] * 2, "flows_without_room": 1}
    assert frame(answer(switches=[switch], hosts_silent=[f"agent:e{n}" for n in range(9)]))[1:] == [
        "! switch core is not in step: it has not connected",
        "! switch core has refused 2 flows: bad match",
        "! switch core has no room for 1 flow in its table of 100",
        f"! 9 silent hosts: {', '.join(f'agent:e{n}' for n in range(8))}, ...",
    ]


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("\x1b]0;title\x07\x1b[2J", r"\x1b]0;title\x07\x1b[2J"),
        ("a\r\n\tb\x7f\x9b", r"a\r\n\tb\x7f\x9b"),
        ("\u202egnp.exe\u2028\udcff", r"\u202egnp.exe\u2028\udcff"),
        ("/données/実験 1", "/données/実験 1"),
    ],
)
def test_users_text_is_spelt_out(text, shown):
    assert harmless(text) == shown


def test_wide_letters_take_two_cells():
    lines = frame(answer(transfers=[transfer(user="実験"), transfer(user="abcd", path="/" + "実" * 50)]), width=62)
    assert lines[-2].replace("実験", "abcd")[:54] == lines[-1][:54]
    assert lines[-1].endswith("  /実実...")


def test_a_small_screen_is_shared_between_the_tables():
    lines = frame(answer([job()] * 50, [transfer()] * 50, queues=[queue("cms", 1.0)]), 80, 24)
    assert len(lines) == 24
    assert [line for line in lines if line.startswith("...")] == ["... and 43 more"] * 2


@settings(derandomize=True, max_examples=200, deadline=None)
@given(st.text(), st.integers(0, 40), st.integers(1, 120), st.integers(1, 50))
def test_any_text_stays_printable_and_on_the_screen(text, count, width, height):
    rows = [job(user=text, job=text, rules=[text])] * count, [transfer(path=text, queue=text)] * count
    lines = frame(answer(*rows, hosts_silent=[text], controller=text), width, height)
    assert 0 < len(lines) <= height
    assert all(line.isprintable() for line in lines)
    assert all(len(line) <= width for line in lines if line.isascii())
