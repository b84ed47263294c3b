#!/opt/larkpool/current/bin/python -IS
"""A startd cron job that relays the agent's ads, and says so itself when the agent is gone or stuck."""

import os
import socket
import sys
import time

SOCKET = "/run/larkpool/health.sock"
HEARTBEAT = 10


def ad(problem: str) -> str:
    """``problem`` is a ClassAd string, empty on a healthy node."""
    ready = problem == '""'
    return f"LarkpoolNetworkReady = {ready}\nLarkpoolNetworkProblem = {problem}\n- health update:true\n"


def _relay() -> tuple[bool, str]:
    """Pass on whole ads until the agent stops sending. Returns whether there were any, and why it stopped."""
    relayed = False
    with socket.socket(socket.AF_UNIX) as connection:
        connection.settimeout(3 * HEARTBEAT)
        try:
            connection.connect(SOCKET)
            lines = []
            for line in connection.makefile(encoding="utf-8"):
                lines.append(line.lstrip("\n"))
                if line.startswith("-") and line.endswith("\n"):
                    print("".join(lines), end="", flush=True)
                    lines.clear()
                    relayed = True
        except TimeoutError:
            return relayed, "the node agent has stopped answering"
        except OSError:
            pass
    return relayed, "the node agent is not running"


def main() -> None:
    sys.stdout.reconfigure(encoding="utf-8")  # type: ignore[union-attr]
    startd, told = os.getppid(), ""
    while os.getppid() == startd:
        relayed, problem = _relay()
        if relayed or problem != told:
            print(ad(f'"{problem}: see systemctl status larkpool-agent"'), end="", flush=True)
        told = problem
        time.sleep(0.5)


if __name__ == "__main__":
    main()
