#!/opt/larkpool/current/bin/python -IS
"""A startd cron job that relays the agent's health, and says so itself when the agent is gone or stuck."""

import os
import socket
import subprocess
import sys
import time
from collections.abc import Iterator

SOCKET = "/run/larkpool/health.sock"
HEARTBEAT = 10
HEALTHY = '""'


def _problems() -> Iterator[str]:
    """The agent sends its problem as a ClassAd string, one a line, on each change and each heartbeat."""
    cause = "is not running"
    with socket.socket(socket.AF_UNIX) as connection:
        connection.settimeout(3 * HEARTBEAT)
        try:
            connection.connect(SOCKET)
            yield from (line[:-1] for line in connection.makefile(encoding="utf-8") if line.endswith("\n"))
        except TimeoutError:
            cause = "has stopped answering"
        except OSError:
            pass
    yield f'"the node agent {cause}: see systemctl status larkpool-agent"'


def _publish(problem: str) -> None:
    sys.stdout.buffer.write(
        f"LarkpoolNetworkReady = {problem == HEALTHY}\nLarkpoolNetworkProblem = {problem}\n-\n".encode()
    )
    sys.stdout.flush()
    # The startd acts on that at once, but would tell the collector only at its next update, minutes later. A cron
    # job's "update:true" doesn't resend the slots' ads; this does.
    stamp = f"LarkpoolNetworkChanged = {int(time.time())}\n".encode()
    command = ["/usr/bin/timeout", "60", "/usr/bin/condor_update_machine_ad", "/dev/stdin"]
    subprocess.run(command, input=stamp, stdout=subprocess.DEVNULL, check=False)


def main() -> None:
    startd, told = os.getppid(), None
    while True:
        for problem in _problems():
            if os.getppid() != startd:
                return
            if problem != told:
                _publish(told := problem)
        time.sleep(0.5)


if __name__ == "__main__":
    main()
