"""From what hosts say to what a switch does with a packet."""

import ipaddress
import json
import struct

from ansible_collections.larkpool.htcondor.plugins.module_utils.certificates import Holder
from hypothesis import given, settings
from hypothesis import strategies as st
from os_ken.ofproto import ofproto_v1_3 as ofp
from os_ken.ofproto import ofproto_v1_3_parser as parser

from larkpool.controller import openflow
from larkpool.controller.claims import Rights
from larkpool.controller.peers import Peers
from larkpool.controller.registry import Registry
from larkpool.controller.settings import Settings, SwitchSettings

seeded = settings(derandomize=True, deadline=None)
QUEUES = {"cms": 7, "other": 9}
WAN, SITE = 1, 2


class Site:
    """A registry, and a switch that reads its messages with os-ken's own parser."""

    def __init__(self, hardware=False, size=None, flows=()):
        switch = SwitchSettings(hardware, QUEUES, QUEUES, table_size=size)
        reporters = {f"agent:ep{n}": {"ranges": [f"10.8.{n}.0/24"], "pools": ["10.9.0.0/24"]} for n in (1, 2)}
        space = {"ranges": ["10.8.0.0/16", "10.9.0.0/24"]}
        self.settings = Settings(
            "cm",
            "site",
            list(QUEUES),
            {},
            [],
            60,
            ["10.0.0.0/8"],
            space,
            {"core": switch},
            reporters | {"transfers:xfer": {}},
            {},
        )
        self.registry = Registry(self.settings)
        self.table, self.flows = self.registry.tables["core"], dict(flows)
        self.table.found(openflow.Listed(0, cookie, key, to_do) for key, (cookie, to_do, _) in self.flows.items())

    def say(self, owner, put=None, drop=(), full=False):
        rights = Rights(Holder(*owner.split(":"), frozenset(["10.0.0.5", "fd00::5"])), self.settings, {})
        self.registry.hosts[owner].connected = True
        return self.registry.update(self.registry.hosts[owner], rights, put or {}, drop, full)

    def flush(self):
        changes = self.table.take_changes()
        for key, cookie, to_do in changes:
            data = openflow.flow_mod(1, 0, cookie, key, to_do)
            message = parser.OFPFlowMod.parser(None, *struct.unpack_from("!BBHI", data), data)
            if message.command == ofp.OFPFC_ADD:
                self.flows[key] = cookie, to_do, message
            else:
                del self.flows[key]
        return changes

    def queue(self, **packet):
        def matches(name, value):
            value, mask = value if isinstance(value, tuple) else (value, None)
            if name not in packet:
                return False
            if isinstance(value, str):
                return ipaddress.ip_address(packet[name]) in ipaddress.ip_network(f"{value}/{mask}" if mask else value)
            return packet[name] & (mask or 0xFFFF) == value

        hits = [flow for _, _, flow in self.flows.values() if all(matches(*field) for field in flow.match.items())]
        actions = max(hits, key=lambda flow: flow.priority).instructions[0].actions if hits else []
        return next((action.queue_id for action in actions if isinstance(action, parser.OFPActionSetQueue)), None)

    def queues_of(self, address, far="192.0.2.1"):
        out = self.queue(in_port=SITE, eth_type=0x800, ipv4_src=address, ipv4_dst=far)
        return out, self.queue(in_port=WAN, eth_type=0x800, ipv4_src=far, ipv4_dst=address)


def job(address, project="cms"):
    return {"kind": "job", "project": project, "addresses": [address]}


events = st.lists(
    st.tuples(st.integers(0, 11), st.sampled_from(["cms", "other", "", None]), st.booleans()), max_size=40
)


@seeded
@given(events, st.booleans(), st.none() | st.integers(3, 12))
def test_every_address_meets_its_own_jobs_queue_and_never_an_earlier_ones(events, hardware, size):
    site, running = Site(hardware, size), {}
    for index, project, flush in events:
        running[index] = project
        entry = {} if project is None else {str(index): job(f"10.8.1.{index}", project)}
        assert not site.say("agent:ep1", entry, [] if entry else [str(index)])
        if flush:
            site.flush()
    site.flush()
    assert len(site.flows) <= (size or 999)
    for index in range(12):
        wanted = QUEUES.get(running.get(index))
        assert set(site.queues_of(f"10.8.1.{index}")) <= ({wanted, None} if site.table.overflow else {wanted})
    assert not site.table.overflow or len(site.flows) == size


def test_hardware_merges_neighbours_and_queues_no_local_traffic():
    site = Site(hardware=True)
    site.say("agent:ep1", {str(n): job(f"10.8.1.{n}") for n in range(64)})
    assert len(site.flush()) == 2 + 2
    assert site.queues_of("10.8.1.63") == (7, 7)
    assert site.queues_of("10.8.1.63", far="10.0.0.9")[0] is None


def test_a_new_controller_sends_only_the_difference_and_waits_for_silent_nodes():
    old = Site()
    old.say("agent:ep1", {"a": job("10.8.1.1"), "b": job("10.8.1.2")})
    old.say("agent:ep2", {"a": job("10.8.2.1")})
    old.flush()
    new = Site(flows=old.flows)
    assert not new.flush()
    new.say("agent:ep1", {"a": job("10.8.1.1"), "c": job("10.8.1.3")}, full=True)
    assert len(new.flush()) == 4
    assert [new.queues_of(each)[0] for each in ("10.8.1.2", "10.8.1.3", "10.8.2.1")] == [None, 7, 7]
    new.registry.expire(new.registry.hosts["agent:ep2"])
    assert len(new.flush()) == 2


def test_a_dhcp_address_passes_only_from_a_node_that_is_gone():
    site = Site()
    site.say("agent:ep1", {"a": job("10.9.0.1")})
    assert "a of ep1 has that traffic" in site.say("agent:ep2", {"b": job("10.9.0.1", "other")})["b"]
    site.registry.hosts["agent:ep1"].connected = False
    assert not site.say("agent:ep2", {"b": job("10.9.0.1", "other")})
    site.registry.expire(site.registry.hosts["agent:ep1"])
    site.flush()
    assert site.queues_of("10.9.0.1") == (9, 9)


def test_a_block_covers_just_its_ports_and_a_transfer_just_its_connection():
    site = Site()
    site.say(
        "agent:ep1", {"b": {"kind": "block", "project": "cms", "addresses": ["fd00::5"], "first": 10240, "count": 2048}}
    )
    site.say(
        "transfers:xfer",
        {"t": {"kind": "transfer", "queue": "other", "connections": [["fd00::5", 10241, "fd02::1", 5]]}},
    )
    site.flush()
    packet = {"in_port": WAN, "eth_type": 0x86DD, "ip_proto": 6, "ipv6_src": "fd02::1", "ipv6_dst": "fd00::5"}
    ports = [(10239, 5), (10240, 5), (10241, 5), (10241, 6), (12287, 5), (12288, 5)]
    assert [site.queue(**packet, tcp_dst=own, tcp_src=far) for own, far in ports] == [None, 7, 9, 7, 7, None]


scalars = (
    st.none()
    | st.booleans()
    | st.integers()
    | st.floats()
    | st.text()
    | st.sampled_from(["10.8.1.1", "10.0.0.5", 2048])
)
values = st.recursive(
    scalars, lambda inner: st.lists(inner, max_size=4) | st.dictionaries(st.text(), inner), max_leaves=8
)
names = ["addresses", "connections", "first", "count", "user", "project", "queue", "rules", "queues"]
entries = st.fixed_dictionaries(
    {"kind": st.sampled_from(["job", "block", "transfer", "queues", "peers"]) | values},
    optional=dict.fromkeys(names, values),
)


@settings(derandomize=True, deadline=None, max_examples=200)
@given(st.sampled_from(["agent:ep2", "transfers:xfer", "switch:core"]), entries | values)
def test_no_entry_breaks_the_registry_or_touches_another_nodes_job(owner, entry):
    site = Site()
    site.say("agent:ep1", {"a": job("10.8.1.1", "other")})
    site.say(owner, {"a": entry})
    site.flush()
    assert site.queues_of("10.8.1.1") == (9, 9)


@seeded
@given(st.permutations([("in_port", 1), ("eth_type", 0x800), ("ipv4_dst", ("10.8.0.0", "255.255.0.0"))]))
def test_a_listed_flow_has_one_key_whatever_the_order_of_its_fields(fields):
    match = bytearray()
    parser.OFPMatch(_ordered_fields=fields).serialize(match, 0)
    to_do = openflow.instructions(2, 7)
    entry = struct.pack("!H10xH10xQ16x", 48 + len(match) + len(to_do), 416, 5) + match + to_do
    listed = openflow.Listed.parser(b"pad" + entry, 3)
    assert (listed.length, listed.cookie, listed.instructions) == (len(entry), 5, to_do)
    assert openflow.describe(listed.key) == "priority=416,in_port=1,eth_type=2048,ipv4_dst=10.8.0.0/255.255.0.0"


def test_a_flow_that_the_switch_will_not_delete_still_counts():
    site = Site()
    site.say("agent:ep1", {"a": job("10.8.1.1")})
    site.flush()
    site.say("agent:ep1", drop=["a"])
    site.table.refuse(site.table.take_changes()[0], "OFPFMFC_EPERM")
    assert site.table.is_stuck() and len(site.table.present) == 1


def test_peers_that_join_late_learn_what_the_others_know():
    def learn(known, stream):
        for message in map(json.loads, stream.splitlines()):
            known |= {address: whose for whose, addresses in message["peers"] for address in addresses}
        return {address: whose for address, whose in known.items() if whose}

    site = Site()
    peers = Peers(site.registry)
    early = learn({}, peers.everything())
    for turn in range(6000):
        site.say("agent:ep1", {str(turn % 7): job(f"10.8.1.{turn % 200}", f"p{turn % 3}")})
        early = learn(early, peers.news(knows_all=True))
    assert len(early) == 7
    assert learn({}, peers.everything()) == early
    assert len(peers.everything()) < 300_000
