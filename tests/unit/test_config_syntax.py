import datetime

import pytest
from ansible_collections.larkpool.htcondor.plugins.module_utils.config_syntax import (
    MAX_VALUE_LENGTH,
    ConfigSyntaxError,
    classad_string,
    literal,
    render,
)
from hypothesis import given, settings
from hypothesis import strategies as st


@pytest.mark.parametrize(
    ("knobs", "text"),
    [
        ({"B": True, "A": 2.0, "C": None}, "B = True\nA = 2\nC =\n"),
        ({"A": ["x", "$CHOICE(1, a, b)", 3]}, "A = x, $CHOICE(1, a, b), 3\n"),
        ({"A": "one line\r\n"}, "A = one line\n"),
        ({"A": "x\n@end\n"}, "A @=end1\n  x\n  @end\n@end1\n"),
        ({"A": "x\\"}, "A = x\\$(LARKPOOL_END_OF_VALUE)\n"),
        ({"USE Feature": "GPUs(-a, -b), Monitor"}, "use Feature : GPUs(-a, -b)\nuse Feature : Monitor\n"),
        ({"use feature : GPUs": None, "use role:Submit": "no"}, "use feature : GPUs\n"),
        ({"INCLUDE": "/usr/include"}, "INCLUDE = /usr/include\n"),
    ],
)
def test_render(knobs, text):
    assert render(knobs) == text


@pytest.mark.parametrize(
    ("knobs", "cause"),
    [
        ({"A-B": 1}, "only letters"),
        ({"A\nB": 1}, "only letters"),
        ({"include": "/bin/true |"}, "LOCAL_CONFIG_FILE"),
        ({"if": 1}, "keyword"),
        ({True: 1}, "quotes"),
        ({"A": 1, "a": 2}, "same knob as A"),
        ({"A": {"b": 1}}, "mapping"),
        ({"A": datetime.date(2030, 1, 1)}, "date"),
        ({"A": float("inf")}, "no number"),
        ({"A": "C:\back"}, "control character"),
        ({"A": ["a,b", "c"]}, "split"),
        ({"A": ["a", ""]}, "empty item"),
        ({"A": "x" * (MAX_VALUE_LENGTH + 1)}, "limit"),
        ({"use feature": "GPUs\nA = 1"}, "not a template"),
    ],
)
def test_what_cannot_be_written_says_why(knobs, cause):
    with pytest.raises(ConfigSyntaxError, match=cause):
        render(knobs)


@pytest.mark.parametrize(("quote", "text"), [(classad_string, "a\\"), (classad_string, "a\nb"), (literal, "$(DOLLAR)")])
def test_text_that_cannot_stay_text_is_refused(quote, text):
    with pytest.raises(ConfigSyntaxError):
        quote(text)


@settings(derandomize=True, database=None)
@given(st.lists(st.sampled_from([*"a=#\\ \r\n", "@end", "@end1"])).map("".join))
def test_no_value_reaches_past_its_knob(value):
    first, *rest = render({"A": value}).splitlines()
    assert not any(line.endswith("\\") for line in (first, *rest))
    if rest:
        closing = "@" + first.removeprefix("A @=")
        assert [line.strip() for line in rest].index(closing) == len(rest) - 1
