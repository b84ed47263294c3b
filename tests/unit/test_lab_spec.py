import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from larkpool.lab import LabError
from larkpool.lab.spec import host_specs


@settings(derandomize=True, max_examples=50)
@given(st.sets(st.integers(10, 99), max_size=45), st.integers(1, 45))
def test_hosts_keep_their_own_address_and_never_share_one(pinned, unpinned):
    hostvars = {f"p{number}": {"ansible_host": f"10.77.0.{number}"} for number in pinned}
    hostvars |= {f"a{index}": {} for index in range(unpinned)}
    addresses = {spec.name: spec.address for spec in host_specs(hostvars)}
    assert len(set(addresses.values())) == len(hostvars)
    assert all(addresses[f"p{number}"] == f"10.77.0.{number}" for number in pinned)
    assert host_specs(dict(reversed(hostvars.items()))) == host_specs(hostvars)


def test_ini_text_means_the_same_as_yaml():
    text = {"lab_image": "Forky", "lab_mtu": "9000", "lab_shared_home": "Yes", "lab_packages": "jq, firewalld"}
    typed = {"lab_image": "forky", "lab_mtu": 9000, "lab_shared_home": True, "lab_packages": ["firewalld", "jq"]}
    assert host_specs({"ep1": text}) == host_specs({"ep1": typed})


@pytest.mark.parametrize(
    ("hostvars", "message"),
    [
        ({}, "no hosts"),
        ({f"ep{number}": {} for number in range(91)}, "a lab holds 90"),
        ({"ep1": {"lab_imgae": "bare"}}, "did you mean lab_image"),
        ({"ep1": {"lab_image": "el9"}}, "choose from trixie"),
        ({"ep1": {"lab_mtu": 1500.5}}, "whole number from 1280 to 9000"),
        ({"ep1": {"lab_iperf": "maybe"}}, "true or false"),
        ({"ep1": {"lab_image": "guest", "lab_shared_home": True}}, "not in a guest"),
        ({"ep1": {"ansible_host": "10.77.0.1"}}, "10.77.0.10 to 10.77.0.99"),
        ({"a": {"ansible_host": "10.77.0.20"}, "b": {"ansible_host": "10.77.0.20"}}, "a and b both"),
        ({"a": {"ansible_host": "192.0.2.20"}, "b": {"ansible_host": "192.0.2.20"}}, "a and b both"),
        ({"ep1": {"ansible_host": "127.0.0.1"}}, "loopback"),
        ({"../ep1": {}}, "plain host name"),
    ],
)
def test_bad_input_names_the_cause(hostvars, message):
    with pytest.raises(LabError, match=message):
        host_specs(hostvars)
