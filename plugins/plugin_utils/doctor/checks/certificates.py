"""The certificates of Larkpool's daemons, and of transfer servers."""

from __future__ import annotations

from collections.abc import Iterator

from ansible_collections.larkpool.htcondor.plugins.module_utils import transfer_files
from ansible_collections.larkpool.htcondor.plugins.plugin_utils.doctor.cases import Case
from ansible_collections.larkpool.htcondor.plugins.plugin_utils.doctor.findings import RUN_SITE, WARNING, Finding
from ansible_collections.larkpool.htcondor.plugins.plugin_utils.wording import duration

_NOTICE = 30 * 86400


def check_dates(case: Case, certificates: dict[str, int | None]) -> Iterator[Finding]:
    for path, end in certificates.items():
        remedy = "renew transfer_server_host_certificate, and " * (path == transfer_files.CERTIFICATE) + RUN_SITE
        if end is None:
            if not case.ails("daemons.units"):
                yield Finding("certificates.missing", f"{path} is missing or damaged", remedy)
        elif (left := end - case.record["time"]) <= 0:
            yield Finding("certificates.expired", f"{path} expired {duration(left)} ago", remedy)
        elif left < _NOTICE:
            yield Finding("certificates.expiring", f"{path} expires in {duration(left)}", remedy, WARNING)
