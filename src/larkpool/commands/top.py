"""``larkpool top``: who uses the WAN link now, by queue, job and transfer."""

import argparse
import contextlib
import json
import os
import shutil
import signal
import sys
import time
from collections.abc import Callable, Mapping
from typing import Any

from ansible_collections.larkpool.htcondor.plugins.module_utils.daemons import CONTROLLER, DaemonError

from larkpool.commands.plan import add_inventory_options
from larkpool.top import Ask, NoAnswerError
from larkpool.top.table import frame, harmless

_OWN_SCREEN, _OLD_SCREEN = "\x1b[?1049h\x1b[?25l", "\x1b[?25h\x1b[?1049l"
_CLEAR = "\x1b[H\x1b[J"


def between(kind: type, least: float, most: float) -> Callable[[str], Any]:
    def number(text: str) -> Any:
        if not least <= (value := kind(text)) <= most:
            raise argparse.ArgumentTypeError(f"give a number from {least} to {most}")
        return value

    return number


def register(subparsers: Any) -> None:
    parser = subparsers.add_parser(
        "top",
        help="show who uses the WAN link",
        description="Show who uses the WAN link now. With no -i it asks the running lab, or this host's controller.",
    )
    add_inventory_options(parser, required=False)
    seconds, rows = between(float, 0.1, 60), between(int, 0, 100_000)
    parser.add_argument("--interval", type=seconds, default=1, metavar="SECONDS", help="measure for this long (1)")
    parser.add_argument("--limit", type=rows, default=20, metavar="N", help="list N jobs and N transfers at most (20)")
    parser.add_argument("--user", default="", help="list only this user's jobs and transfers")
    parser.add_argument("--project", default="", help="list only this project's jobs and transfers")
    parser.add_argument("--once", action="store_true", help="print one frame, as when the output is no terminal")
    parser.add_argument("--json", action="store_true", help="print one frame, as the module sdn_info returns it")
    parser.set_defaults(run=run)


def run(args: argparse.Namespace) -> int:
    question = {"interval": args.interval, "limit": args.limit, "user": args.user, "project": args.project.strip()}
    live = sys.stdout.isatty() and not (args.once or args.json)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        with _source(args) as ask:
            answer = ask(question)
            if live:
                _watch(ask, question, answer)
    except NoAnswerError as error:
        print("larkpool top:", "\n  ".join(map(harmless, error.args)), file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 0 if live else 130
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    print(json.dumps(answer, sort_keys=True) if args.json else "\n".join(frame(answer)))
    return 0


def lab_inventory(args: argparse.Namespace) -> bool:
    """Points the arguments at the running lab, if there is one."""
    from larkpool.lab import Lab, LabError, playbooks

    try:
        lab = Lab()
        args.inventory = [str(lab.inventory)]
    except LabError:
        return False
    args.extra_vars = [*args.extra_vars, json.dumps({"ansible_pipelining": True, **playbooks.connection(lab.state)})]
    return True


def _source(args: argparse.Namespace) -> contextlib.AbstractContextManager[Ask]:
    if not args.inventory and not lab_inventory(args):
        if os.path.exists(CONTROLLER.marker_file):
            return contextlib.nullcontext(_ask_here)
        raise NoAnswerError("no lab is up, and this host is no controller: name an inventory with -i")
    from larkpool.top.controllers import of_inventory

    return of_inventory(args.inventory, args.extra_vars, args.vault_id, args.vault_password_file, args.ask_vault_pass)


def _ask_here(question: Mapping[str, Any]) -> dict[str, Any]:
    try:
        return CONTROLLER.ask("info", job="", destination=None, **question)
    except DaemonError as error:
        raise NoAnswerError(str(error)) from error


def _watch(ask: Ask, question: Mapping[str, Any], first: Mapping[str, Any]) -> None:
    """Until Ctrl-C. An outage is shown in place of the rates, which would be stale."""
    try:
        print(_OWN_SCREEN, end="")
        _draw(frame(first, *shutil.get_terminal_size()))
        while True:
            try:
                _draw(frame(ask(question), *shutil.get_terminal_size()))
            except NoAnswerError as error:
                _draw([*map(harmless, error.args), "", "Trying again."])
                time.sleep(question["interval"])
    finally:
        print(_OLD_SCREEN, end="", flush=True)


def _draw(lines: list[str]) -> None:
    print(_CLEAR + "\n".join(lines), end="", flush=True)
