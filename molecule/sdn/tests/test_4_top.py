"""``larkpool top``, with a real transfer."""

import json
import os
import pty
import re
import signal
import subprocess

from larkpool.lab import wait_until
from larkpool.lab.system import run

NAME = "top\x1b[2J"


def test_top_shows_a_transfer_and_passes_over_a_controller_that_is_down(lab, info):
    lab["xfer1"].run(["truncate", "--size=1G", f"/test2/{NAME}"])
    client = ["globus-url-copy", "gsiftp://xfer1/test2/top%1B%5B2J", "/dev/null"]
    limits = ["--property=RuntimeMaxSec=120", "--property=KillSignal=SIGKILL"]
    lab["wan"].run(["systemd-run", "--collect", "--unit=top", "--uid=user1", *limits, *client])
    try:
        wait_until(lambda: any(each["queue"] == "test2" for each in info()["transfers"]), "the transfer")
        shown = run(["larkpool", "top", "--user", "user1"]).stdout
        (rate,) = re.findall(r"^gridftp +xfer1 +user1@sdn.test +test2 +([\d.]+) .* /test2/top\S+2J$", shown, re.M)
        assert float(rate) > 0
        assert "\x1b" not in shown

        # With its socket out of the way, cm1 looks as if its controller had stopped.
        socket = "/run/larkpool-controller/control.sock"
        lab["cm1"].run(["mv", socket, f"{socket}.away"])
        try:
            answer = json.loads(run(["larkpool", "top", "--json", "--interval=0.1", "--project=other"]).stdout)
        finally:
            lab["cm1"].run(["mv", f"{socket}.away", socket])
        assert {"cms", "other", "test2"} <= {each["name"] for each in answer["queues"]}
        assert answer["transfers"] == []

        screen, terminal = pty.openpty()
        live = ["env", "--default-signal", "larkpool", "top", "--interval=0.1"]
        with (
            subprocess.Popen(live, stdout=terminal, stderr=subprocess.PIPE) as process,
            open(screen, "rb", 0) as output,
        ):
            os.close(terminal)
            drawn = b""
            while drawn.count(b"GUARANTEE") < 2:
                drawn += output.read(65536)
            process.send_signal(signal.SIGINT)
            while not drawn.endswith(b"\x1b[?1049l"):
                drawn += output.read(65536)
            assert (process.wait(60), process.stderr.read()) == (0, b"")
    finally:
        lab["wan"].run("systemctl stop top")
