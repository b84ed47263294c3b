"""The lab in front of a person: progress lines, plain errors and exit statuses."""

import functools
import signal
import sys
from collections.abc import Callable

from larkpool.lab.lab import Lab
from larkpool.lab.system import LabError, on_stop_signals


def attend(program: str, action: Callable[[Lab], None]) -> int:
    try:
        with on_stop_signals(signal.default_int_handler):
            action(Lab(progress=functools.partial(print, flush=True)))
    except LabError as error:
        print(f"{program}: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print(f"{program}: interrupted", file=sys.stderr)
        return 130
    return 0
