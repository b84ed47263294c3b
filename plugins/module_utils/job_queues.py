"""What operators may say of a job's queue: which job, and how slow."""

from __future__ import annotations

import re
from typing import Any

# In bit/s. Below this the starter's own messages can time out, which would cost the job.
MIN_LIMIT = 100_000
_JOB_ID = re.compile(r"(\d+)(?:\.(\d+))?", re.ASCII)


def matching(jobs: list[dict[str, Any]], wanted: str) -> list[dict[str, Any]]:
    """``wanted`` is CLUSTER.PROC, a whole CLUSTER, or a GlobalJobId."""
    wanted = wanted.strip()
    if "#" in wanted:
        return [job for job in jobs if wanted in (job["global_job_id"], job["global_job_id"].rpartition("#")[0])]
    match = _JOB_ID.fullmatch(wanted)
    if not match:
        raise ValueError(f"{wanted!r} is not a job id: write 12.0, 12 for a whole cluster, or SCHEDD#12.0")
    cluster = f"{int(match[1])}."
    if match[2] is None:
        return [job for job in jobs if job["job"].startswith(cluster)]
    return [job for job in jobs if job["job"] == f"{cluster}{int(match[2])}"]


def job_option(value: object) -> str:
    """YAML reads 12.10 as the number 12.1, which is another job."""
    if isinstance(value, float):
        raise ValueError(f'job was read as the number {value}, which loses trailing zeros: quote it, as in "12.10"')
    return str(value)
