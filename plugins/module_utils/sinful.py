"""HTCondor's daemon addresses ("sinful strings"): ``<host:port?key=value&key>``, and their AddressV1 form.

No message quotes the text that it is about: that may be a claim id, whose tail is a secret.
"""

from __future__ import annotations

import ipaddress
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import unquote

MAX_LENGTH = 65536
MAX_DEPTH = 4
PUBLIC_NETWORK = "Internet"
KEYS = ("addrs", "alias", "sock", "noUDP", "PrivNet", "PrivAddr", "CCBID")

_HEAD = re.compile(r"(?:\[(?P<bracketed>[^\]]*)\]|(?P<plain>[^:\[\]]*))(?::(?P<port>.*))?")
_ATTRIBUTE = r'\s*(\w+)\s*=\s*("[^"]*"|[-\w]+)\s*;'
_ROUTE = rf"\s*\[(?:{_ATTRIBUTE})+\s*\]\s*"
Route = dict[str, Any]


@dataclass(frozen=True)
class Sinful:
    """``str()`` gives the text that a daemon would print."""

    host: str
    """An address, without brackets, or a name."""
    port: int | None = None
    addrs: tuple[tuple[str, int], ...] = ()
    alias: str = ""
    sock: str = ""
    no_udp: bool = False
    private_network: str = ""
    private_address: Sinful | None = None
    ccb: tuple[tuple[Sinful, int], ...] = ()
    """Each broker, with the daemon's id there."""
    others: Mapping[str, str] = field(default_factory=dict, hash=False)

    def __post_init__(self) -> None:
        if not _protocol(self.host) and not re.fullmatch(r"[\w.-]+", self.host, re.ASCII):
            raise ValueError("the host is neither an address nor a name" if self.host else "there is no host")
        if not all(_protocol(address) for address, _ in self.addrs):
            raise ValueError("addrs holds something that is not an IP address")
        if not all(0 <= port <= 65535 for port in (self.port or 0, *(port for _, port in self.addrs))):
            raise ValueError("a port is not from 0 to 65535")
        if not all(0 <= ccbid < 2**64 for _, ccbid in self.ccb):
            raise ValueError("an id in CCBID is out of range")
        if any("#" in broker.bare() for broker, _ in self.ccb):
            raise ValueError("a broker's address holds a '#', as it does when it has brokers of its own")
        if not self.others.keys().isdisjoint(("", *KEYS)):
            raise ValueError(f"another parameter must have a name, and none of {', '.join(KEYS)}")

    def __str__(self) -> str:
        return f"<{self.bare()}>"

    def bare(self) -> str:
        """Without the angle brackets, as in COLLECTOR_HOST and CCB_ADDRESS."""
        known = {
            "addrs": "+".join(f"{_bracket(address).replace(':', '-')}-{port}" for address, port in self.addrs),
            "alias": self.alias,
            "sock": self.sock,
            "PrivNet": self.private_network,
            "PrivAddr": str(self.private_address or ""),
            "CCBID": " ".join(f"{broker.bare()}#{ccbid}" for broker, ccbid in self.ccb),
        }
        params = {**self.others, **{key: value for key, value in known.items() if value}}
        if self.no_udp:
            params["noUDP"] = ""
        query = "&".join(_encode(key) + (value and f"={_encode(value)}") for key, value in sorted(params.items()))
        return _bracket(self.host) + ("" if self.port is None else f":{self.port}") + (query and f"?{query}")

    def v1(self) -> str:
        """As the attribute AddressV1, which has no room for ``others`` or all that is known of a broker."""
        return "{" + ", ".join(map(_route_text, _routes(self))) + "}"


def form_of(text: str) -> str:
    """``sinful`` (a claim id too), ``v1`` or ``bare``."""
    return {"<": "sinful", "{": "v1"}.get(text.lstrip()[:1], "bare")


def parse(text: str) -> Sinful:
    """From any form, or from the head of a claim id. ValueError names the fault."""
    if len(text) > MAX_LENGTH:
        raise ValueError(f"it is longer than {MAX_LENGTH} characters")
    text = text.strip()
    form = form_of(text)
    if form == "v1":
        return _parse_v1(text)
    if form == "sinful":
        return _parse("".join(text.partition(">#")[:2]).removesuffix("#"), 0)
    if "#" in re.sub(r"[?&;]CCBID=[^&;]*", "", text):
        raise ValueError("it has a '#' outside CCBID, yet lacks the angle brackets of a claim id")
    return _parse(text, 0)


def _protocol(address: str) -> str:
    try:
        return "" if "%" in address else f"IPv{ipaddress.ip_address(address).version}"
    except ValueError:
        return ""


def _bracket(host: str) -> str:
    return f"[{host}]" if ":" in host else host


def _encode(text: str) -> str:
    return re.sub(rb"[^\w.:#\[\]+-]", lambda found: b"%%%02x" % found[0][0], text.encode()).decode()


def _decode(text: str) -> str:
    if re.search("%(?![0-9a-fA-F]{2})", text):
        raise ValueError("a '%' is not followed by two hexadecimal digits")
    return unquote(text)


def number(text: str, what: str) -> int:
    if not re.fullmatch("[0-9]{1,20}", text):
        raise ValueError(f"{what} is not a number")
    return int(text)


def _parse(text: str, depth: int) -> Sinful:
    if depth > MAX_DEPTH:
        raise ValueError(f"addresses are nested more than {MAX_DEPTH} deep")
    if text.startswith("<"):
        if not text.endswith(">"):
            raise ValueError("there is text after the closing '>'" if ">" in text else "the closing '>' is missing")
        text = text[1:-1]
    if re.search(r"[<>\s]", text):
        raise ValueError("it holds a space or a stray angle bracket")
    head, _, query = text.partition("?")
    found = _HEAD.fullmatch(_bracket(head) if _protocol(head) else head)
    if not found or (found["bracketed"] is not None and _protocol(found["bracketed"]) != "IPv6"):
        raise ValueError("the square brackets don't hold an IPv6 address")
    pairs = (item.partition("=") for item in re.split("[&;]", query) if item)
    params = {_decode(key): _decode(value) for key, _, value in pairs}
    private = params.get("PrivAddr")
    return Sinful(
        host=found["bracketed"] or found["plain"],
        port=None if found["port"] is None else number(found["port"], "the port"),
        addrs=tuple(_addrs_entry(entry) for entry in params.get("addrs", "").split("+") if entry),
        alias=params.get("alias", ""),
        sock=params.get("sock", ""),
        no_udp="noUDP" in params,
        private_network=params.get("PrivNet", ""),
        private_address=_nested("PrivAddr", private, depth) if private else None,
        ccb=tuple(_contact(contact, depth) for contact in params.get("CCBID", "").replace(",", " ").split()),
        others={key: value for key, value in params.items() if key not in KEYS},
    )


def _nested(key: str, text: str, depth: int) -> Sinful:
    try:
        return _parse(text, depth + 1)
    except ValueError as error:
        raise ValueError(f"in {key}, {error}") from None


def _addrs_entry(entry: str) -> tuple[str, int]:
    address, _, port = entry.rpartition("-")
    return address.removeprefix("[").removesuffix("]").replace("-", ":"), number(port, "a port in addrs")


def _contact(contact: str, depth: int) -> tuple[Sinful, int]:
    broker, _, ccbid = contact.partition("#")
    return _nested("CCBID", broker, depth), number(ccbid, "the id after a broker's '#' in CCBID")


def _route(address: str, port: int | None, network: str = PUBLIC_NETWORK) -> Route:
    return {"p": _protocol(address), "a": address, "port": -1 if port is None else port, "n": network}


def _routes(sinful: Sinful) -> list[Route]:
    primary = _route(sinful.host, sinful.port)
    public = [_route(*pair) for pair in sinful.addrs]
    if sinful == Sinful(sinful.host, sinful.port) and primary["p"] and sinful.port is not None:
        public = [primary]
    routes = [primary | {"p": "primary"}]
    if sinful.private_network:
        private = sinful.private_address
        inside = [_route(private.host, private.port)] if private else public
        if not all(route["p"] for route in inside):
            raise ValueError("AddressV1 can't hold a private address that is a name")
        routes += [route | {"n": sinful.private_network} for route in inside]
    for index, (broker, ccbid) in enumerate(sinful.ccb):
        through = {"spid": "", "ccbid": str(ccbid), "ccbspid": broker.sock, "brokerIndex": index}
        routes += [route | through for route in _routes(broker)]
    everywhere = {"alias": sinful.alias, "spid": sinful.sock, "noUDP": sinful.no_udp}
    return [route | {name: value for name, value in everywhere.items() if value} for route in routes + public]


def _route_text(route: Route) -> str:
    words = []
    for name in ("p", "a", "port", "n", "alias", "spid", "ccbid", "ccbspid", "noUDP", "brokerIndex"):
        value = route.get(name, "")
        if re.search(r'["\\]', str(value)):
            raise ValueError("AddressV1 can't hold a quote or a backslash")
        if value != "":
            words.append(f'{name}="{value}";' if isinstance(value, str) else f"{name}={str(value).lower()};")
    return f"[ {' '.join(words)} ]"


def _parse_v1(text: str) -> Sinful:
    if not re.fullmatch(rf"\{{{_ROUTE}(?:,{_ROUTE})*\}}", text):
        raise ValueError('AddressV1 is not a list of routes, as in {[ p="primary"; a="10.0.0.1"; port=9618; ... ]}')
    own: list[Route] = []
    brokers: dict[str, list[Route]] = {}
    for found in re.finditer(_ROUTE, text):
        route = {name: value.strip('"') for name, value in re.findall(_ATTRIBUTE, found[0])}
        if missing := [name for name in ("p", "a", "port", "n") if name not in route]:
            raise ValueError(f"a route lacks {missing[0]}")
        if route["p"] not in ("primary", _protocol(route["a"])):
            raise ValueError("a route's protocol is not that of its address")
        (brokers.setdefault(route.get("brokerIndex", ""), []) if "ccbid" in route else own).append(route)
    # A daemon writes its alias and noUDP over those of its brokers.
    hidden = {name for route in own for name in route} & {"alias", "noUDP"}
    ccb = []
    for routes in brokers.values():
        its = [{key: route[key] for key in route.keys() - hidden} | {"spid": route.get("ccbspid")} for route in routes]
        ccb.append((_of_routes(its), number(_agreed(routes, "ccbid"), "ccbid")))
    return _of_routes(own, tuple(ccb))


def _agreed(routes: Sequence[Route], name: str) -> str:
    values = {route.get(name) or "" for route in routes}
    if len(values) > 1:
        raise ValueError(f"the routes differ in {name}")
    return values.pop() if values else ""


def _end(route: Route) -> tuple[str, int]:
    return route["a"], number(route["port"], "a route's port")


def _of_routes(routes: Sequence[Route], ccb: tuple[tuple[Sinful, int], ...] = ()) -> Sinful:
    primaries = [route for route in routes if route["p"] == "primary"]
    if len(primaries) != 1:
        raise ValueError("the daemon and each broker must have one primary route")
    public = [_end(route) for route in routes if route["p"] != "primary" and route["n"] == PUBLIC_NETWORK]
    inside = [route for route in routes if route["n"] != PUBLIC_NETWORK]
    private = [] if list(map(_end, inside)) == public else inside
    if len(private) > 1:
        raise ValueError("there is more than one private address")
    sock = _agreed(routes, "spid")
    return Sinful(
        host=primaries[0]["a"],
        port=None if primaries[0]["port"] == "-1" else _end(primaries[0])[1],
        addrs=tuple(public),
        alias=_agreed(routes, "alias"),
        sock=sock,
        no_udp=any(route.get("noUDP") == "true" for route in routes),
        private_network=_agreed(inside, "n"),
        private_address=Sinful(*_end(private[0]), sock=sock) if private else None,
        ccb=ccb,
    )
