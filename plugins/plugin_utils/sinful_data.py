"""A sinful string as plain data, which is what templates can work with."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from ansible_collections.larkpool.htcondor.plugins.module_utils.sinful import MAX_DEPTH, Sinful, number
from ansible_collections.larkpool.htcondor.plugins.plugin_utils.model import Problem
from ansible_collections.larkpool.htcondor.plugins.plugin_utils.options import coerce

FORMS = {"sinful": Sinful.__str__, "bare": Sinful.bare, "v1": Sinful.v1}

_TEXT = {"no_log": True}
_NUMBER = {"type": "int", "no_log": True}
_MAPPING = {"type": "dict", "no_log": True}
_LIST = {"type": "list", "elements": "dict", "default": [], "no_log": True}
_NEEDED = {"required": True}
_PARTS = {
    "host": _TEXT | _NEEDED,
    "port": _NUMBER,
    "addrs": _LIST | {"options": {"address": _TEXT | _NEEDED, "port": _NUMBER | _NEEDED}},
    "alias": _TEXT,
    "sock": _TEXT,
    "no_udp": {"type": "bool", "default": False, "no_log": True},
    "private_network": _TEXT,
    "private_address": _MAPPING,
    "ccb": _LIST | {"options": {"broker": _MAPPING | _NEEDED, "id": _TEXT | _NEEDED}},
    "others": _MAPPING,
    "form": {"choices": list(FORMS), "default": "sinful", "no_log": True},
}


def to_data(sinful: Sinful) -> dict[str, Any]:
    return {
        "host": sinful.host,
        "port": sinful.port,
        "addrs": [{"address": address, "port": port} for address, port in sinful.addrs],
        "alias": sinful.alias,
        "sock": sinful.sock,
        "no_udp": sinful.no_udp,
        "private_network": sinful.private_network,
        "private_address": sinful.private_address and to_data(sinful.private_address),
        "ccb": [{"broker": to_data(broker), "id": number} for broker, number in sinful.ccb],
        "others": dict(sinful.others),
    }


def to_text(data: Mapping[str, Any]) -> str:
    """In the form that the key ``form`` names."""
    parts = _checked(data, "address")
    return FORMS[parts["form"]](_from_parts(parts, "address", 0))


def _checked(data: Mapping[str, Any], path: str) -> dict[str, Any]:
    problems: list[Problem] = []
    parts: dict[str, Any] = coerce(data, _MAPPING | {"options": _PARTS}, path, problems)
    if problems:
        raise ValueError(" ".join(f"{each.variable}: {each.message}. {each.remedy}" for each in problems))
    return parts


def _from_parts(parts: Mapping[str, Any], path: str, depth: int) -> Sinful:
    if depth > MAX_DEPTH:
        raise ValueError(f"addresses are nested more than {MAX_DEPTH} deep")

    def nested(data: Mapping[str, Any], key: str) -> Sinful:
        return _from_parts(_checked(data, f"{path}.{key}"), f"{path}.{key}", depth + 1)

    return Sinful(
        host=parts["host"].removeprefix("[").removesuffix("]"),
        port=parts["port"],
        addrs=tuple((each["address"].strip("[]"), each["port"]) for each in parts["addrs"]),
        alias=parts["alias"] or "",
        sock=parts["sock"] or "",
        no_udp=parts["no_udp"],
        private_network=parts["private_network"] or "",
        private_address=nested(parts["private_address"], "private_address") if parts["private_address"] else None,
        ccb=tuple((nested(each["broker"], "ccb.broker"), number(each["id"], "an id in ccb")) for each in parts["ccb"]),
        others={key: "" if value is None else str(value) for key, value in (parts["others"] or {}).items()},
    )
