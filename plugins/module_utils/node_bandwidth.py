"""How the rate that the module ``node_agent`` detects gets into HTCondor's configuration."""

from __future__ import annotations

import os
from collections.abc import Iterable
from pathlib import Path

BANDWIDTH_FILE = "/etc/larkpool/bandwidth.conf"
BANDWIDTH_MACRO = "LARKPOOL_BANDWIDTH"


def bandwidth_files(planned: Iterable[str]) -> dict[str, str]:
    """The file for config.d that gives HTCondor the detected rate, if a planned file asks for it."""
    if not (any(f"$({BANDWIDTH_MACRO})" in text for text in planned) and os.path.exists(BANDWIDTH_FILE)):
        return {}
    return {"06-larkpool-bandwidth.conf": Path(BANDWIDTH_FILE).read_text()}
