"""Moves a host's addresses from one device to another, and back again unless the controller confirms in time.

`start` copies this file to the host, where systemd runs it apart from the connection that the move may cut. So it
imports nothing of Larkpool's.
"""

from __future__ import annotations

import inspect
import json
import os
import re
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path
from typing import Any, Optional, TypedDict

HOME = Path("/var/lib/larkpool/uplink")
# The one who renames PENDING decides the move: the controller, or the rollback.
PENDING, CONFIRMED, ABANDONED = (HOME / f"{name}.json" for name in ("pending", "confirmed", "abandoned"))
RELEASED, MOVED, TROUBLE, ROLLED_BACK = (HOME / name for name in ("released", "moved", "trouble", "rolled-back"))
ROLLBACK_SECONDS = 30
_BOOT_UNIT = Path("/etc/systemd/system/larkpool-uplink-rollback.service")
_BOOT_LINK = _BOOT_UNIT.parent / "sysinit.target.wants" / _BOOT_UNIT.name
_BOOT_UNIT_TEXT = """\
[Unit]
Description=Undo a move of the uplink that was never confirmed
DefaultDependencies=no
RequiresMountsFor={home}
After=systemd-remount-fs.service
Before=sysinit.target systemd-networkd.service NetworkManager.service networking.service

[Service]
Type=oneshot
ExecStart={program} boot
"""
_FOR_EVER = 2**32 - 1
# A file's text and mode, or None where there is to be no file.
Files = dict[str, Optional[tuple[str, int]]]


class UplinkError(Exception):
    """The move is refused, or failed."""


class Step(TypedDict):
    """Run `stop`, write `files`, run `start`, and expect the addresses on `device`. "-" marks what may fail."""

    device: str
    stop: list[list[str]]
    files: Files
    start: list[list[str]]


class Holdings(TypedDict):
    """What a device has. Addresses and routes map to the `ip` arguments that add them, or to None if learnt."""

    device: str
    addresses: dict[str, str | None]
    routes: dict[str, str | None]
    gateways: list[str]
    default_for: list[str]


def run(*command: str) -> str:
    optional = command[0] == "-"
    try:
        done = subprocess.run(command[optional:], capture_output=True, text=True, env={**os.environ, "LC_ALL": "C"})
    except FileNotFoundError:
        done = subprocess.CompletedProcess(command, 127, "", "it is not installed")
    if done.returncode and not optional:
        raise UplinkError(f"{' '.join(command)} failed: {(done.stderr or done.stdout).strip()[-500:]}")
    return done.stdout


def ip(*arguments: str) -> list[dict[str, Any]]:
    return [item for item in json.loads(run("ip", "-json", *arguments) or "[]") if item]


def default_device(family: str) -> str | None:
    routes = sorted(ip(family, "route", "show", "default"), key=lambda route: route.get("metric", 0))
    return routes[0].get("nexthops", routes)[0].get("dev") if routes else None


def _addresses(device: str) -> dict[str, str | None]:
    found: dict[str, str | None] = {}
    for link in ip("address", "show", "dev", device):
        for held in link["addr_info"]:
            if (held["family"], held["scope"]) == ("inet6", "link") or held.get("dadfailed") or held.get("tentative"):
                continue
            name = f"{held['local']}/{held['prefixlen']}"
            words = f"{held['local']} peer {held['address']}/{held['prefixlen']}" if "address" in held else name
            words += "".join(f" {key} {held[key]}" for key in ("broadcast", "scope", "metric") if key in held)
            words += " nodad" if held["family"] == "inet6" else " noprefixroute" * ("noprefixroute" in held)
            # An advertised prefix may be valid for ever, and then only these flags tell that a manager added it.
            managed = held["family"] == "inet6" and ("mngtmpaddr" in held or "noprefixroute" in held)
            if held.get("temporary") or held.get("deprecated"):
                # No one will hand it out again. It stays only for the connections that use it.
                lifetime = "forever" if held["valid_life_time"] == _FOR_EVER else held["valid_life_time"]
                found[name] = f"{words} valid_lft {lifetime} preferred_lft 0"
            else:
                found[name] = words if held["valid_life_time"] == _FOR_EVER and not managed else None
    return found


def _routes(device: str) -> dict[str, str | None]:
    found: dict[str, str | None] = {}
    for family in ("-4", "-6"):
        for line in run("-", "ip", "-oneline", family, "route", "show", "table", "all").splitlines():
            line = re.sub(r"\\|\b(linkdown|dead|rt_offload|rt_trap|expires \S+|nhid \d+)\b", "", line)
            words = line.split()
            pairs = list(zip(words, words[1:]))
            origin = dict(pairs).get("proto", "boot")
            # The kernel makes its own routes again, and so does a routing daemon.
            if ("dev", device) in pairs and origin in ("boot", "static", "dhcp", "ra"):
                name = " ".join([words[0], *(f"{key} {value}" for key, value in pairs if key in ("via", "table"))])
                arguments = " ".join(words).replace(f" dev {device}", " dev {device}")
                found[f"{family} {name}"] = None if origin in ("dhcp", "ra") else arguments
    return dict(sorted(found.items(), key=lambda route: " via " in route[0]))


def holdings(device: str) -> Holdings:
    routes = _routes(device)
    answering = {each["dst"] for each in ip("neighbour", "show", "dev", device) if "lladdr" in each}
    return {
        "device": device,
        "addresses": _addresses(device),
        "routes": routes,
        "gateways": sorted(answering & {word for route in routes for word in route.split()}),
        "default_for": [family for family in ("-4", "-6") if default_device(family) == device],
    }


def greet_gateways(held: Holdings, device: str) -> None:
    """Have the kernel look up the gateways' MACs, which shows whether the link works."""
    for gateway in {gateway for route in held["routes"] for gateway in re.findall(r"via (\S+)", route)}:
        run("-", "ip", "neighbour", "replace", gateway, "dev", device, "use")


def _lacks(wanted: Holdings, found: Holdings) -> list[str]:
    return [
        *(f"the address {name}" for name in wanted["addresses"] if name not in found["addresses"]),
        *(f"the route {name[3:]}" for name in wanted["routes"] if name not in found["routes"]),
        *(f"an answer from the gateway {name}" for name in wanted["gateways"] if name not in found["gateways"]),
        *(
            f"the first IPv{name[1]} default route"
            for name in wanted["default_for"]
            if name not in found["default_for"]
        ),
    ]


def _add_static(wanted: Holdings, found: Holdings) -> None:
    """Add what the network's manager has not, such as a route that someone added by hand."""
    device = found["device"]
    for name, words in wanted["addresses"].items():
        if words and name not in found["addresses"]:
            run("-", "ip", "address", "add", *words.split(), "dev", device)
    for name, words in wanted["routes"].items():
        if words and name not in found["routes"]:
            run("-", "ip", name[:2], "route", "append", *words.replace("{device}", device).split())


def write_files(files: Files) -> None:
    for name, content in files.items():
        path = Path(name).resolve()
        if content is None:
            path.unlink(missing_ok=True)
            continue
        path.parent.mkdir(parents=True, exist_ok=True)
        draft = path.with_name(f".{path.name}~")
        with open(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600), "wb") as file:
            file.write(os.fsencode(content[0]))
            file.flush()
            os.fchmod(file.fileno(), content[1])
            os.fsync(file.fileno())
        draft.replace(path)


def read_file(name: str) -> tuple[str, int] | None:
    path = Path(name)
    return (os.fsdecode(path.read_bytes()), path.stat().st_mode & 0o7777) if path.exists() else None


def _take(step: Step, wanted: Holdings, *, forward: bool) -> None:
    """Carry a step out, and return once the device has kept all that is wanted for a second."""
    for command in step["stop"]:
        run("-", *command)
    write_files(step["files"])
    for command in step["start"]:
        run(*command) if forward or command[0] == "-" else run("-", *command)
    # A manager clears what it did not add, so it goes first.
    static_from = time.monotonic() + (3 if len(step["files"]) > 1 else 0)
    good_rounds, give_up = 0, time.monotonic() + ROLLBACK_SECONDS
    while good_rounds < 4 and (forward or time.monotonic() < give_up):
        try:
            found = holdings(step["device"])
            lacks = _lacks(wanted, found)
            if lacks and time.monotonic() >= static_from:
                _add_static(wanted, found)
            greet_gateways(wanted, step["device"])
        except UplinkError:
            lacks = ["created"]
        good_rounds = 0 if lacks else good_rounds + 1
        if forward:
            TROUBLE.write_text(f"{step['device']} did not get {', '.join(lacks)}" if lacks else "")
        time.sleep(0.3)


def _disarm() -> None:
    _BOOT_LINK.unlink(missing_ok=True)
    _BOOT_UNIT.unlink(missing_ok=True)


def start(forward: Step, back: Step, wanted: Holdings, timeout: int) -> None:
    """Arm the rollback, for the timeout and for a reboot, and have the move stand by for `wait`."""
    HOME.parent.mkdir(mode=0o755, exist_ok=True)
    HOME.mkdir(mode=0o700, exist_ok=True)
    for path in (CONFIRMED, ABANDONED, RELEASED, MOVED, TROUBLE, ROLLED_BACK):
        path.unlink(missing_ok=True)
    unit, program = f"larkpool-uplink-{os.urandom(4).hex()}", f"{sys.executable} -I {HOME}/move.py"
    back = {**back, "files": {name: read_file(name) for name in forward["files"]}}
    write_files(
        {
            f"{HOME}/move.py": (inspect.getsource(sys.modules[__name__]), 0o600),
            str(_BOOT_UNIT): (_BOOT_UNIT_TEXT.format(home=HOME, program=program), 0o644),
            str(PENDING): (json.dumps({"unit": unit, "forward": forward, "back": back, "wanted": wanted}), 0o600),
        }
    )
    _BOOT_LINK.parent.mkdir(exist_ok=True)
    _BOOT_LINK.unlink(missing_ok=True)
    _BOOT_LINK.symlink_to(_BOOT_UNIT)
    # However the move ends, systemd runs the rollback. A DHCP client that ifup starts must outlive both.
    settings = (f"RuntimeMaxSec={timeout}", f"ExecStopPost={program} rollback", "KillMode=process")
    try:
        run(
            *("systemd-run", "--collect", f"--unit={unit}", "--property=TimeoutStopSec=300"),
            *(f"--property={setting}" for setting in settings),
            *(*program.split(), "move"),
        )
    except UplinkError:
        PENDING.unlink()
        _disarm()
        raise


def under_way() -> bool:
    plan = next((path for path in (PENDING, ABANDONED) if path.exists()), None)
    if not plan or ROLLED_BACK.exists():
        return False
    with suppress(FileNotFoundError):  # The rollback has just renamed it.
        state = run("-", "systemctl", "is-active", json.loads(plan.read_text())["unit"])
        return state.strip() not in ("inactive", "failed")
    return True


def wait() -> None:
    """Let the move begin. Return when it awaits confirmation, or has it. Raise when it has been rolled back."""
    RELEASED.touch()
    while not (CONFIRMED.exists() or (MOVED.exists() and PENDING.exists())):
        if not under_way():
            trouble = TROUBLE.read_text() if TROUBLE.exists() else ""
            raise UplinkError(f"the move was rolled back: {trouble or 'the controller could not connect after it'}")
        time.sleep(0.5)


def confirm() -> None:
    with suppress(FileNotFoundError):
        PENDING.rename(CONFIRMED)
    wait()
    _disarm()
    run("-", "systemctl", "stop", json.loads(CONFIRMED.read_text())["unit"])


def _move() -> None:
    plan = json.loads(PENDING.read_text())
    # Only from here on does the controller expect to lose its connection.
    while not RELEASED.exists():
        time.sleep(0.1)
    TROUBLE.write_text("the network's manager did not finish in time")
    try:
        _take(plan["forward"], plan["wanted"], forward=True)
    except (UplinkError, OSError) as error:
        TROUBLE.write_text(str(error))
        return
    MOVED.touch()
    time.sleep(10**6)


def _roll_back(*, booting: bool) -> None:
    with suppress(FileNotFoundError):
        PENDING.rename(ABANDONED)
    if ABANDONED.exists():
        plan = json.loads(ABANDONED.read_text())
        if booting:
            write_files(plan["back"]["files"])
        elif TROUBLE.exists():  # Else the move never began.
            _take(plan["back"], plan["wanted"], forward=False)
        ROLLED_BACK.touch()
    _disarm()


if __name__ == "__main__":
    _move() if sys.argv[1] == "move" else _roll_back(booting=sys.argv[1] == "boot")
