"""The GridFTP and XRootD servers' files: where they are, and what they say."""

from __future__ import annotations

import json
from collections.abc import Mapping
from typing import Any

from ansible_collections.larkpool.htcondor.plugins.module_utils.daemons import TRANSFERS

GRIDFTP_UNIT, XROOTD_UNIT = "larkpool-gridftp.service", "larkpool-xrootd.service"
GRIDFTP_UNIT_FILE, XROOTD_UNIT_FILE = (f"/etc/systemd/system/{unit}" for unit in (GRIDFTP_UNIT, XROOTD_UNIT))
XROOTD_ACCOUNT = "xrootd"

DIRECTORY = "/etc/larkpool-transfers"
AUTHORITIES = f"{DIRECTORY}/certificates"
CERTIFICATE = f"{DIRECTORY}/hostcert.pem"
GRID_MAP = f"{DIRECTORY}/grid-mapfile"
GRIDFTP_KEY, XROOTD_KEY = f"{DIRECTORY}/hostkey.pem", f"{DIRECTORY}/xrootd-key.pem"
GRIDFTP_CONFIG, XROOTD_CONFIG = f"{DIRECTORY}/gridftp.conf", f"{DIRECTORY}/xrootd.cfg"
XROOTD_RIGHTS, XROOTD_EXPORTS = f"{DIRECTORY}/xrootd.authdb", f"{DIRECTORY}/xrootd-exports.json"
XROOTD_STAMP = f"{DIRECTORY}/xrootd.stamp"
"""A digest of all that XRootD reads only when it starts."""

_XROOTD_RUN = "/run/larkpool-xrootd"
XROOTD_RUNNING = f"{_XROOTD_RUN}/stamp"
"""The stamp that XRootD started with. Its recorder holds a lock on it."""
XROOTD_SESSIONS, XROOTD_ADMIN = f"{_XROOTD_RUN}/sessions", f"{_XROOTD_RUN}/admin"
# XRootD lets a path end in `..`, so the root's parent holds nothing else.
XROOTD_ROOT = f"{_XROOTD_RUN}/exports/root"

_HEADER = "# Written by Larkpool.\n"
Servers = Mapping[str, Any]


def is_within(path: str, directory: str) -> bool:
    return f"{path}/".startswith(f"{directory.rstrip('/')}/")


def grid_map(servers: Servers) -> str:
    return _HEADER + "".join(f'"{subject}" {account}\n' for subject, account in servers["grid_map"].items())


def _unit(title: str, servers: Servers, service: str) -> str:
    return f"""{_HEADER}[Unit]
Description=Larkpool {title} server
Wants=network-online.target
After=network-online.target remote-fs.target nss-user-lookup.target
RequiresMountsFor={" ".join(export["path"] for export in servers["exports"])}
StartLimitIntervalSec=0

[Service]
{service}
SyslogIdentifier=larkpool-{title.lower()}
Restart=always
RestartSec=2
LimitNOFILE=65536
NoNewPrivileges=yes

[Install]
WantedBy=multi-user.target
"""


def gridftp(servers: Servers, authorities: str) -> dict[str, str]:
    exports = servers["exports"]
    paths = ",".join(("RW" if export["writable"] else "R") + export["path"] for export in exports)
    binds = "".join(f"Bind{'' if each['writable'] else 'ReadOnly'}Paths={each['path']}\n" for each in exports)
    # The levels DUMP and ALL would log each command, passwords included.
    config = f"""{_HEADER}port {servers["gridftp_port"]}
port_range {",".join(map(str, servers["data_ports"]))}
epsv_match 1
allow_anonymous 0
allow_root 0
sharing_control 0
disable_usage_stats 1
restrict_paths {paths}
use_home_dirs 0
log_module syslog
log_level ERROR,WARN,TRANSFER
$X509_USER_CERT {CERTIFICATE}
$X509_USER_KEY {GRIDFTP_KEY}
$X509_CERT_DIR {authorities}
$GRIDMAP {GRID_MAP}
"""
    service = f"""\
ExecStart=/usr/sbin/globus-gridftp-server -c {GRIDFTP_CONFIG}
# Mounts of its own, on which the watcher hears of this server's files alone.
{binds}# Sessions outlive the listener, which would end them if it were asked politely.
KillMode=process
KillSignal=SIGKILL
SuccessExitStatus=SIGKILL"""
    return {GRIDFTP_CONFIG: config, GRIDFTP_UNIT_FILE: _unit("GridFTP", servers, service)}


def xrootd(servers: Servers, authorities: str) -> dict[str, str]:
    exports = servers["exports"]
    # XRootD 5.8 takes any word after -ca, `verify` included, for 0: no verification of an authority's chain.
    gsi = f"-cert:{CERTIFICATE} -key:{XROOTD_KEY} -certdir:{authorities} -ca:2 -crl:try -vomsat:ignore"
    config = f"""{_HEADER}xrd.port {servers["xrootd_port"]}
xrd.network nodnr
all.adminpath {XROOTD_ADMIN}
all.pidpath {XROOTD_ADMIN}
oss.localroot {XROOTD_ROOT}
all.export /
xrootd.seclib libXrdSec.so
sec.protocol gsi {gsi} -gridmap:{GRID_MAP} -gmapopt:usemap -gmapto:1
sec.protbind * only gsi
ofs.authorize
acc.authdb {XROOTD_RIGHTS}
acc.authrefresh 60
xrootd.chksum max 4 adler32 md5
# The recorder reads these.
ofs.trace open
"""
    writes: dict[str, str] = {}
    for export in exports:
        for account in export["xrootd_writers"]:
            writes[account] = f"{writes.get(account, '')} {export['path']}/ a"
    rights = _HEADER + "u * / rl\n" + "".join(f"u {account}{paths}\n" for account, paths in writes.items())
    mounts = [{"path": export["path"], "writable": bool(export["xrootd_writers"])} for export in exports]
    service = f"""\
Type=notify
NotifyAccess=all
ExecStart={TRANSFERS.environment}/bin/python -I -m larkpool.transfers.launcher
RuntimeDirectory={_XROOTD_RUN.rpartition("/")[2]}
ProtectSystem=strict
ProtectHome=read-only
ReadWritePaths={" ".join(mount["path"] for mount in mounts if mount["writable"])}"""
    return {
        XROOTD_CONFIG: config,
        XROOTD_RIGHTS: rights,
        XROOTD_EXPORTS: json.dumps(mounts, indent=2) + "\n",
        XROOTD_UNIT_FILE: _unit("XRootD", servers, service),
    }
