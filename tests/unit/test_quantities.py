import pytest
from ansible_collections.larkpool.htcondor.plugins.module_utils.quantities import (
    MIB,
    format_duration,
    format_size,
    parse_duration,
    parse_size,
)
from hypothesis import given, settings
from hypothesis import strategies as st


@pytest.mark.parametrize(
    "typed", ["4GB", "4 gb", "4G", "4GiB", "4Gi", "4096M", "4096", 4096, " 4.0 G\r", "0.00390625T"]
)
def test_sizes(typed):
    assert parse_size(typed, MIB) == 4 * 2**30


@pytest.mark.parametrize("typed", ["-1G", "4,5G", "4 Gbit", "G", True, "100"])
def test_what_is_no_size(typed):
    with pytest.raises(ValueError, match=r"not a size|no unit"):
        parse_size(typed)


@pytest.mark.parametrize("typed", ["36h", "36 Hours", "1.5d", "1d 12h", "2160min", "129600s", "36:00:00", "1-12:00:00"])
def test_durations(typed):
    assert parse_duration(typed) == 36 * 3600


@pytest.mark.parametrize("typed", [48, "48", "1:30", "-1h", "1 month", "5ms", "1h30", ""])
def test_what_is_no_duration(typed):
    with pytest.raises(ValueError, match=r"not a length|no unit"):
        parse_duration(typed)


@settings(derandomize=True, database=None)
@given(st.integers(1, 2**40))
def test_what_is_shown_can_be_typed(number):
    assert parse_size(format_size(number * 1024)) == number * 1024
    assert parse_duration(format_duration(number)) == number
