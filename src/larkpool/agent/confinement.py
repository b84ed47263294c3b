"""The rules ``block`` and ``keep_inside``, as a firewall inside the job's namespace, where the job can't change it.

Only there is a socket's owner known, which is what tells the starter's traffic from the job's. It keeps no state, so
a rule that comes or goes while a job runs acts on its open connections too, and disturbs none that it allows.
"""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from ansible_collections.larkpool.htcondor.plugins.module_utils.network_rules import KEEP_INSIDE, PROTOCOLS, Rule

from larkpool.shared import nftables
from larkpool.shared.nftables import FAMILIES, version_of

TABLE = "inet larkpool"
_NEIGHBOURS = (
    "icmpv6 type { nd-neighbor-solicit, nd-neighbor-advert, "
    "mld-listener-query, mld-listener-report, mld2-listener-report }"
)
_ERRORS = (
    "icmp type { destination-unreachable, time-exceeded }",
    "icmpv6 type { destination-unreachable, packet-too-big, time-exceeded }",
)
_OPENING = "tcp flags & (syn | ack) == syn"


def script(
    rules: Sequence[Rule],
    site_networks: Iterable[str],
    condor: Iterable[str],
    resolvers: Iterable[str],
    uids: Iterable[int],
) -> list[str]:
    """Replaces whatever was there. ``condor`` has the addresses that HTCondor's ``uids`` may talk to."""
    if not rules:
        return nftables.without(TABLE)
    owners = f"meta skuid {{ {', '.join(map(str, uids))} }}"
    out = ['oif "lo" accept', f"{_NEIGHBOURS} accept"]
    into = ['iif "lo" accept', *(f"{kind} accept" for kind in (_NEIGHBOURS, *_ERRORS))]
    for version, ip in FAMILIES.items():
        out += [
            f"{owners} {ip} daddr @resolvers{version} th dport 53 accept",
            f"{ip} daddr @condor{version} meta l4proto tcp jump condor",
        ]
        # A connection that only HTCondor can open and acknowledge carries nothing else.
        into += [
            f"{ip} saddr @condor{version} {_OPENING.replace('==', '!=')} accept",
            f"{ip} saddr @resolvers{version} th sport 53 accept",
        ]
    chains = {
        # Only root can bind a low port. What a closed socket still has to send has no owner.
        "condor": [f"{owners} accept", "tcp sport < 1024 accept", "meta skuid >= 0 return", "accept"],
        # An open connection stalls, and goes on when the rule is lifted. A new one fails at once.
        "refuse": [f"{_OPENING} reject with tcp reset", "meta l4proto tcp drop", "reject with icmpx admin-prohibited"],
    }
    for number, rule in enumerate(rules):
        chains[f"out{number}"] = [*_passes(rule, "d"), "goto refuse"]
        chains[f"in{number}"] = [*_passes(rule, "s"), "drop"]
        out.append(f"jump out{number}")
        into.append(f"jump in{number}")
    chains |= {
        hook: [f"type filter hook {hook} priority filter", *lines] for hook, lines in (("output", out), ("input", into))
    }
    return [
        *nftables.without(TABLE),
        f"table {TABLE} {{",
        *nftables.address_sets("condor", condor),
        *nftables.address_sets("resolvers", resolvers),
        *nftables.address_sets("site", site_networks if any(r["action"] == KEEP_INSIDE for r in rules) else []),
        *(line for name, lines in chains.items() for line in (f"chain {name} {{", *lines, "}")),
        "}",
    ]


def _passes(rule: Rule, side: str) -> Iterator[str]:
    """``side`` is the far end's: d for destination, or s for source."""
    if rule["action"] == KEEP_INSIDE:
        yield from (f"{ip} {side}addr @site{version} return" for version, ip in FAMILIES.items())
    for each in rule["allow"]:
        places = [f"{FAMILIES[version_of(network)]} {side}addr {network}" for network in each["networks"]]
        yield from (f"{place} {_ports(each, side)} return" for place in places or [""])


def _ports(exception: dict[str, Any], side: str) -> str:
    protocols = f"meta l4proto {{ {exception['protocol'] or ', '.join(PROTOCOLS)} }}"
    if not exception["ports"]:
        return protocols if exception["protocol"] else ""
    spans: list[list[int]] = []
    for first, last in sorted(exception["ports"]):
        if spans and first <= spans[-1][1]:
            spans[-1][1] = max(spans[-1][1], last)
        else:
            spans.append([first, last])
    return f"{protocols} th {side}port {{ {', '.join(f'{a}-{b}' if a < b else str(a) for a, b in spans)} }}"
