"""``larkpool lab``: rehearse a site in containers on this machine."""

import argparse
import os
import signal
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from larkpool.lab import Lab


def register(subparsers: Any) -> None:
    parser = subparsers.add_parser(
        "lab",
        help="rehearse a site in containers on this machine",
        description="Rehearse a site in containers on this machine. Set LARKPOOL_LAB to keep several labs apart.",
    )
    parser.set_defaults(run=_run)
    actions = parser.add_subparsers(required=True, metavar="ACTION")

    up = actions.add_parser("up", help="create an inventory's hosts and converge them")
    up.add_argument("site", nargs="?", default="demo", metavar="SITE", help="name under inventories/, or a path (demo)")
    up.add_argument("--no-converge", dest="converge", action="store_false", help="only create the hosts")
    up.set_defaults(action=_up)

    execute = actions.add_parser("exec", help="run a command on a host", usage="%(prog)s [--user USER] HOST -- CMD...")
    execute.add_argument("--user", default="root", help="the account to run as (root)")
    execute.add_argument("host", metavar="HOST")
    # With any other nargs, argparse drops a second "--" from the command.
    execute.add_argument("command", nargs=argparse.REMAINDER, metavar="CMD")
    execute.set_defaults(action=_exec, refuse=execute.error)

    actions.add_parser("down", help="remove the lab").set_defaults(action=_down)


def _run(args: argparse.Namespace) -> int:
    from larkpool.lab.terminal import attend

    return attend("larkpool lab", lambda lab: args.action(lab, args))


def _up(lab: "Lab", args: argparse.Namespace) -> None:
    with lab.borrowed(keep=True):
        lab.progress(f"Starting the hosts of {args.site}")
        lab.up(args.site)
        if args.converge:
            lab.progress("Converging")
            lab.converge()
    print(f"Lab {lab.name} is up: {', '.join(lab.hosts)}")


def _exec(lab: "Lab", args: argparse.Namespace) -> None:
    if not args.command or args.command[0].startswith("-"):
        args.refuse("give options first, then HOST, then the command")
    argv = lab[args.host].argv(args.command, args.user)
    # Python ignores these two, and the command would inherit that.
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    os.execvp(argv[0], argv)


def _down(lab: "Lab", _args: argparse.Namespace) -> None:
    lab.down()
    print(f"Lab {lab.name} is down")
