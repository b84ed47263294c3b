"""A site's zones, hosts and paths, for a terminal, for Graphviz or as data."""

import json
from collections.abc import Iterator
from typing import Any

from ansible_collections.larkpool.htcondor.plugins.plugin_utils import paths
from ansible_collections.larkpool.htcondor.plugins.plugin_utils.model import POOL_GROUPS, Site
from ansible_collections.larkpool.htcondor.plugins.plugin_utils.paths import Crowd, Path
from ansible_collections.larkpool.htcondor.plugins.plugin_utils.places import zones_of
from ansible_collections.larkpool.htcondor.plugins.plugin_utils.ports import ALL
from ansible_collections.larkpool.htcondor.plugins.plugin_utils.zones import OUTSIDE, Zone

_DOORS = {"own": "direct", "private": "by the private network", "forwarded": "by the forwarded address"}


def as_data(site: Site) -> dict[str, Any]:
    """Hosts that stand alike are one group, and a path names two groups by their places in the list."""
    crowds = paths.network(site).crowds
    numbers = {crowd: number for number, crowd in enumerate(crowds)}
    return {
        "groups": [{"hosts": [host.name for host in each.hosts], "zone": each.place.zone.name} for each in crowds],
        "paths": [
            {"from": numbers[path.source], "to": numbers[path.target], "how": _how(path), "ok": not path.obstacle}
            for path in _paths(site)
        ],
    }


def as_text(site: Site) -> str:
    rows = [(_names(path.source), _names(path.target), _how(path)) for path in _paths(site)]
    widths = [max((len(row[column]) for row in rows), default=0) for column in (0, 1)]
    lines = [f"{source:{widths[0]}} -> {target:{widths[1]}}  {how}" for source, target, how in rows]
    return "\n".join([*_outline(OUTSIDE, _contents(site)), "", *lines])


def as_dot(site: Site) -> str:
    nodes = {crowd: f"n{number}" for number, crowd in enumerate(paths.network(site).crowds)}
    contents = _contents(site)

    def cluster(zone: Zone) -> Iterator[str]:
        for each in contents.get(zone, ()):
            if isinstance(each, Zone):
                yield f"subgraph {_quoted(f'cluster_{each.name}')} {{ label={_quoted(_border(each))};"
                yield from cluster(each)
                yield "}"
            else:
                yield f"{nodes[each]} [label={_quoted(_names(each), *_traits(each))}];"

    def edge(path: Path) -> str:
        style = "color=red, fontcolor=red, " if path.obstacle else "style=dashed, " if path.reversed else ""
        return f"{nodes[path.source]} -> {nodes[path.target]} [{style}label={_quoted(*_how(path).split(', '))}];"

    head = "digraph site { rankdir=LR; newrank=true; nodesep=0.5; node [shape=box]; edge [fontsize=9];"
    return "\n".join([head, *cluster(OUTSIDE), *map(edge, _paths(site)), "}"])


def _quoted(*lines: str) -> str:
    return json.dumps("\n".join(lines), ensure_ascii=False)


def _paths(site: Site) -> list[Path]:
    """One for each way in which one group calls another."""
    found = (path for needed in paths.network(site).paths.values() for path in needed)
    return list({(path.source, path.target, _how(path)): path for path in found}.values())


def _contents(site: Site) -> dict[Zone | None, list[Zone | Crowd]]:
    contents: dict[Zone | None, list[Zone | Crowd]] = {}
    for crowd in paths.network(site).crowds:
        contents.setdefault(crowd.place.zone, []).append(crowd)
    for zone in zones_of(site).by_name.values():
        contents.setdefault(zone.parent, []).append(zone)
    return contents


def _outline(zone: Zone, contents: dict[Zone | None, list[Zone | Crowd]]) -> Iterator[str]:
    yield f"[{_border(zone)}]"
    for each in contents.get(zone, ()):
        lines = _outline(each, contents) if isinstance(each, Zone) else [f"{_names(each)}: {', '.join(_traits(each))}"]
        yield from (f"    {line}" for line in lines)


def _border(zone: Zone) -> str:
    walls = [f"{way} {ports}" for way, ports in (("in", zone.inbound), ("out", zone.outbound)) if ports != ALL]
    return "; ".join([zone.name, *["NAT"] * zone.nat, *walls])


def _names(crowd: Crowd) -> str:
    names = [host.name for host in crowd.hosts]
    return ", ".join(names) if len(names) < 3 else f"{names[0]} and {len(names) - 1} more"


def _traits(crowd: Crowd) -> list[str]:
    at = crowd.place
    return [
        *(group[:-1].replace("_", " ") for group in POOL_GROUPS if group in crowd.first.groups),
        *(f"IPv{family}" for family in at.families if family),
        *([f"also in {at.private_zone.name}"] if at.private_zone else []),
        *(["forwarded"] if at.forwarded else []),
        *(["no shared port"] if not at.port else []),
        *([f"brokers on {' '.join(host.name for host in crowd.brokers)}"] if crowd.brokers else []),
    ]


def _how(path: Path) -> str:
    if path.obstacle:
        return f"NO PATH, as {path.obstacle.cause}"
    way = f"called back through a broker, {_DOORS[path.door.kind]}" if path.reversed else _DOORS[path.door.kind]
    family = f"IPv{path.door.family} " if path.door.family else ""
    return f"{way.removesuffix(', direct')}, {family}port {path.door.ports}"
