"""Rewrites an uplink's configuration, in each manager's syntax, so that a bridge holds its addresses. Pure text."""

from __future__ import annotations

import configparser
import io
import re
import uuid
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from ansible_collections.larkpool.htcondor.plugins.module_utils.uplink_move import UplinkError

# What belongs to the device itself, and so stays with it.
_NETWORKD_PORT_KEYS = {"VLAN", "MACVLAN", "MACVTAP", "IPVLAN", "MACsec", "LLDP", "EmitLLDP", "BindCarrier"}
_NETWORKD_PORT_SECTIONS = re.compile(
    r"SR-IOV|LLDP|QDisc|.*(Queueing|Scheduler|Delay|Bucket|BucketClass|BucketFilter|FIFO|Selection)|CAKE|PIE"
)
_IFUPDOWN_PORT_OPTION = re.compile(
    r"(bond|vlan|ethernet|link|offload|hardware)[-_].*|slaves|mtu|hwaddress|pre-up|post-down"
)
_IFUPDOWN_STANZA = re.compile(r"\s*(iface|mapping|auto|allow-\S+|rename|source\S*|no-auto-down|no-scripts)\s")


@dataclass(frozen=True)
class Bridge:
    name: str
    uplink: str
    mac: str
    mtu: int

    def commands(self) -> list[str]:
        """Make it with `ip`. An MTU that was changed once no longer follows the ports'."""
        return [
            f"ip link add {self.name} address {self.mac} mtu {self.mtu + 1} type bridge mcast_snooping 0",
            f"ip link set {self.name} mtu {self.mtu}",
            f"ip link set {self.uplink} up master {self.name}",
        ]


def clear(device: str) -> list[str]:
    """IPv6 routes, unlike IPv4 ones, outlive the addresses, and would merge with their copies on the other device."""
    routes = [f"ip -6 route flush table all dev {device} proto {origin}" for origin in ("ra", "boot", "static")]
    return [f"ip address flush dev {device} scope global", *routes]


def networkd(bridge: Bridge, original: str, iaid: int | None) -> dict[str, str]:
    """The three files, by the end of their names, that take the place of the uplink's .network file."""
    port, moved, section = [], [], ""
    for line in map(str.strip, original.replace("\\\n", " ").splitlines()):
        if not line or line[0] in "#;":
            continue
        header = re.fullmatch(r"\[(.*)\]", line)
        section, key = (header[1], "") if header else (section, line.partition("=")[0].strip())
        line = f"\n{line}" if header else line
        if section == "Match":
            continue
        on_port = _NETWORKD_PORT_SECTIONS.fullmatch(section) or (section == "Network" and key in _NETWORKD_PORT_KEYS)
        if on_port or (section == "Link" and not key.startswith("Required")) or (header and section == "Network"):
            port.append(line)
        if not on_port:
            moved.append(line)
    if iaid is not None:  # It comes from the device's name, and a server gives another IAID another address.
        moved += [f"\n[{name}]\nIAID={iaid}" for name in ("DHCPv4", "DHCPv6")]
    mtu = f"\n[Link]\nMTUBytes={bridge.mtu}"
    files = {
        ".netdev": [
            f"[NetDev]\nName={bridge.name}\nKind=bridge\nMACAddress={bridge.mac}",
            "\n[Bridge]\nSTP=no\nMulticastSnooping=no",
        ],
        ".network": [f"[Match]\nName={bridge.name}", *moved, mtu],
        "-port.network": [
            f"[Match]\nName={bridge.uplink}",
            *port,
            f"{mtu}\nRequiredForOnline=enslaved\n\n[Network]\nBridge={bridge.name}\nLinkLocalAddressing=no",
        ],
    }
    note = f"# Larkpool moved the settings of {bridge.uplink} to {bridge.name}. Its former file is not in use."
    return {ending: "\n".join([note, *lines, ""]) for ending, lines in files.items()}


class _Keyfile(configparser.RawConfigParser):
    def optionxform(self, optionstr: str) -> str:
        return optionstr

    def text(self) -> str:
        buffer = io.StringIO()
        self.write(buffer, space_around_delimiters=False)
        return buffer.getvalue()


def network_manager(bridge: Bridge, original: str, pinned: Mapping[str, Mapping[str, str]]) -> tuple[str, str]:
    """The keyfiles of the port and the bridge. `pinned` holds IP settings that would else differ on a bridge."""
    port, new = _Keyfile(delimiters="=", strict=False), _Keyfile()
    port.read_string(original)
    connection = port["connection"]
    new["connection"] = {
        "id": bridge.name,
        "uuid": str(uuid.uuid5(uuid.NAMESPACE_OID, f"{bridge.name} {bridge.mac}")),
        "type": "bridge",
        "interface-name": bridge.name,
        "autoconnect-slaves": "1",
    }
    for key in ("zone", "mdns", "llmnr", "dns-over-tls", "metered", "stable-id"):
        if key in connection:
            new["connection"][key] = connection.pop(key)
    new["ethernet"] = {"mtu": str(bridge.mtu)}
    new["bridge"] = {"mac-address": bridge.mac, "stp": "false", "multicast-snooping": "false"}
    for family in ("ipv4", "ipv6"):
        new[family] = {"method": "auto", **dict(port).get(family, {}), **pinned.get(family, {})}
        port.remove_section(family)
    connection.update({"master": bridge.name, "slave-type": "bridge", "interface-name": bridge.uplink})
    ethernet = "802-3-ethernet" if "802-3-ethernet" in port else "ethernet"
    port.read_dict({ethernet: {"mtu": str(bridge.mtu)}})
    return port.text(), new.text()


def ifupdown(bridge: Bridge, originals: Mapping[str, str]) -> dict[str, str]:
    """Those of the interfaces files that change. The uplink's first stanza gives way to both devices' stanzas."""
    mention = re.compile(rf"(?<![\w.:/-]){re.escape(bridge.uplink)}(?![\w.:-])")
    kept: dict[str, list[str | None]] = {}
    port: list[str] = []
    moved: list[list[str]] = []
    for name, text in originals.items():
        kept[name], ours = [], False
        for line in re.findall(r"(?:.*\\\n)*.+\n?|\n", text):
            words = line.split()
            if _IFUPDOWN_STANZA.match(line):
                _refuse_unusual(name, words, bridge.uplink)
                ours = words[:2] == ["iface", bridge.uplink]
                if ours:
                    kept[name] += [] if moved else [None]
                    moved.append([" ".join(["iface", bridge.name, *words[2:]])])
                    continue
            if not ours or not words or words[0].startswith("#"):
                kept[name].append(line)
            elif _IFUPDOWN_PORT_OPTION.fullmatch(words[0]):
                port.append(line.strip())
            else:
                moved[-1].append(mention.sub(bridge.name, line.strip()))
    if not moved:
        raise UplinkError(f"ifupdown has {bridge.uplink} up, and none of its files has a stanza for it")
    hooks = [f"pre-up {command}" for command in (*bridge.commands(), *clear(bridge.uplink))]
    moved[0][1:1] = [*hooks, f"post-down ip link delete {bridge.name}"]
    stanzas = [[f"iface {bridge.uplink} inet manual", *port], *moved]
    block = f"auto {bridge.uplink} {bridge.name}\n" + "\n".join("\n    ".join(stanza) + "\n" for stanza in stanzas)
    rewritten = {name: "".join(block if line is None else line for line in lines) for name, lines in kept.items()}
    return {name: text for name, text in rewritten.items() if text != originals[name]}


def _refuse_unusual(file: str, words: Sequence[str], uplink: str) -> None:
    about_uplink = words[0] in ("iface", "mapping") and len(words) > 1 and words[1].partition(":")[0] == uplink
    if about_uplink and (words[0] == "mapping" or words[1] != uplink or "inherits" in words):
        raise UplinkError(
            f"{file} has '{' '.join(words)}', and aliases, mappings and templates can't be moved:"
            f" give {uplink} plain stanzas, one for each address, or set up the bridge yourself"
        )
