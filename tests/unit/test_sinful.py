import json
from pathlib import Path

import pytest
from ansible_collections.larkpool.htcondor.plugins.filter.from_sinful import from_sinful
from ansible_collections.larkpool.htcondor.plugins.filter.to_sinful import to_sinful
from ansible_collections.larkpool.htcondor.plugins.module_utils.sinful import KEYS, Sinful, parse
from hypothesis import given, settings
from hypothesis import strategies as st

# MyAddress and AddressV1 of daemons in the lab, by HTCondor's version.
CAPTURED = json.loads(Path(__file__).with_name("sinful_strings.json").read_text())
TAIL = '#1799074000#3#[CryptoMethods="BLOWFISH";Encryption="YES";]5ec2e7c0de'
seeded = settings(derandomize=True, max_examples=60, deadline=None, database=None)

addresses = st.ip_addresses().map(str)
ports = st.integers(0, 65535)
words = st.text("abc_.-019", max_size=6)
texts = st.text(st.characters(codec="utf-8"), max_size=8)
plain = {"host": addresses | words.filter(bool), "port": st.none() | ports, "sock": words, "alias": words}
plain |= {"addrs": st.lists(st.tuples(addresses, ports), max_size=3).map(tuple), "no_udp": st.booleans()}
broker = st.builds(Sinful, **plain).filter(lambda each: each.addrs)  # A live one always prints them.
brokers = st.lists(st.tuples(broker, st.integers(0, 2**64 - 1)), max_size=3).map(tuple)
sinfuls = st.builds(
    Sinful,
    **plain,
    private_network=texts.map(str.strip),
    private_address=st.none() | st.builds(Sinful, addresses, ports, sock=words),
    ccb=brokers,
    others=st.dictionaries(texts.filter(lambda key: key not in ("", *KEYS)), texts, max_size=2),
)


@pytest.mark.parametrize(("text", "v1"), [pair for pairs in CAPTURED.values() for pair in pairs], ids=lambda _: "")
def test_real_strings_come_back_exactly(text, v1):
    for form in (text, text[1:-1], v1):
        assert to_sinful(from_sinful(form)) == form
    assert to_sinful(text, form="v1") == v1
    assert to_sinful(text + TAIL) == text
    if "CCBID" not in text:
        assert to_sinful(v1, form="sinful") == text


def test_the_parts():
    parts = from_sinful(
        " <[fd77::21]:9618?CCBID=10.0.0.1:9618%3fsock%3dccb1#7%20cm2:9620#8&PrivAddr=%3c192.168.7.21:9618%3e"
        "&PrivNet=rack%207&addrs=10.0.0.21-9618+[fd77--21]-9618&alias=ep1&noUDP&sock=startd&new=1>\r\n"
    )
    assert (parts["host"], parts["port"], parts["alias"], parts["sock"]) == ("fd77::21", 9618, "ep1", "startd")
    assert parts["addrs"] == [{"address": "10.0.0.21", "port": 9618}, {"address": "fd77::21", "port": 9618}]
    assert (parts["private_network"], parts["private_address"]["host"]) == ("rack 7", "192.168.7.21")
    assert [(to_sinful(each["broker"]), each["id"]) for each in parts["ccb"]] == [
        ("<10.0.0.1:9618?sock=ccb1>", 7),
        ("<cm2:9620>", 8),
    ]
    assert parts["no_udp"] and parts["others"] == {"new": "1"}


def test_parts_as_people_type_them():
    assert to_sinful({"host": "[fd77::1]", "port": "9618", "no_udp": "yes"}) == "<[fd77::1]:9618?noUDP>"
    assert to_sinful("fd77::1", port=9618, sock="ccb1") == "[fd77::1]:9618?sock=ccb1"
    with pytest.raises(ValueError, match="Did you mean port"):
        to_sinful({"host": "cm", "prot": 1})


@pytest.mark.parametrize(
    ("text", "fault"),
    [
        ("", "no host"),
        ("<cm:1", "closing '>' is missing"),
        ("<cm:x>", "port is not a number"),
        ("<cm:65536>", "not from 0 to 65535"),
        ("<[cm]:1>", "IPv6"),
        ("<cm:1?sock=%4>", "hexadecimal"),
        ("<cm:1?addrs=cm-1>", "not an IP address"),
        ("<cm:1?CCBID=broker:1>", "id after"),
        ("<cm:1?PrivAddr=%3ca:b%3e>", "in PrivAddr"),
        ("{}", "list of routes"),
        ('{[ p="IPv4"; a="10.0.0.1"; port=1; n="Internet"; ]}', "one primary"),
        ("x" * 70000, "longer"),
    ],
    ids=lambda text: text[:20],
)
def test_faults_are_named(text, fault):
    with pytest.raises(ValueError, match=fault):
        parse(text)


@seeded
@given(sinfuls)
def test_what_is_built_is_read_back(sinful):
    assert parse(str(sinful)) == parse(f"{sinful}{TAIL}") == sinful
    assert to_sinful(from_sinful(str(sinful))) == str(sinful)


@seeded
@given(st.builds(Sinful, **plain, private_network=words, ccb=brokers))
def test_addressv1_is_stable(sinful):
    assert parse(sinful.v1()).v1() == sinful.v1()


@seeded
@given(st.sampled_from(CAPTURED["23.9"]), st.integers(0, 200), st.integers(0, 200), st.text("<>#?&=%:[{", max_size=2))
def test_a_damaged_claim_id_never_shows_its_secret(pair, start, length, noise):
    try:
        shown = repr(from_sinful(pair[0][:start] + noise + pair[0][start + length :] + TAIL))
    except ValueError as error:
        shown = str(error)
    assert "5ec2e7" not in shown
