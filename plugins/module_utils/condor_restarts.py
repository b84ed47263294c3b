"""Which knobs a running daemon doesn't reread. HTCondor flags only a few of them, hence this table."""

from __future__ import annotations

import re
from collections.abc import Collection, Mapping

_READ_AT_START = {
    "MASTER": """
        NETWORK_INTERFACE NETWORK_HOSTNAME DEFAULT_DOMAIN_NAME NO_DNS BIND_ALL_INTERFACES ENABLE_IPV[46]
        PREFER_(OUTBOUND_)?IPV4 ADVERTISE_IPV4_FIRST IGNORE_(DNS|TARGET)_PROTOCOL_PREFERENCE TCP_FORWARDING_HOST
        PRIVATE_NETWORK_(NAME|INTERFACE) CCB_ADDRESS (IN_|OUT_)?(LOW|HIGH)PORT USE_SHARED_PORT SHARED_PORT_(PORT|ARGS)
        COLLECTOR_PORT DAEMON_SOCKET_DIR USE_PROCD PROCD_ADDRESS BASE_CGROUP SOCKET_LISTEN_BACKLOG PIPE_BUFFER_MAX
        (SHARED_PORT_|MASTER_)?MAX_FILE_DESCRIPTORS DISCARD_SESSION_KEYRING_ON_STARTUP CONDOR_IDS UID_DOMAIN
        TRUST_DOMAIN LOCAL_DIR LOG LOCK SPOOL RUN MASTER_NAME MASTER_HA_LIST MASTER_NEGOTIATOR_CONTROLLER
        WANT_UDP_COMMAND_SOCKET
    """,
    "COLLECTOR": """
        COLLECTOR_(HOST|ARGS|ENVIRONMENT|MAX_FILE_DESCRIPTORS|(TCP_)?SOCKET_BUFSIZE|PERSISTENT_AD_LOG)
    """,
    "NEGOTIATOR": "NEGOTIATOR_(NAME|ARGS|ENVIRONMENT) ACCOUNTANT_DATABASE_FILE",
    "SCHEDD": r"""
        SCHEDD_(NAME|ARGS|ENVIRONMENT|MAX_FILE_DESCRIPTORS|ROUND_ATTR_\w+) JOB_QUEUE_LOG SHADOW_RUN_UNKNOWN_USER_JOBS
    """,
    "STARTD": r"""
        STARTD_(NAME|ARGS|ENVIRONMENT|ENFORCE_DISK_LIMITS|DETECT_GPUS|RESOURCE_PREFIX)
        NUM_CPUS MAX_NUM_CPUS COUNT_HYPERTHREAD_CPUS
        DETECTED_CPUS_LIMIT MEMORY RESERVED_MEMORY DISK NUM_SLOTS(_TYPE_\d+)? MAX_SLOT_TYPES
        SLOT_TYPE_\d+(_PARTITIONABLE|_BACKFILL|_NAME_PREFIX)? SLOTS_CONNECTED_TO_(CONSOLE|KEYBOARD)
        MACHINE_RESOURCE_\w+ (SLOT\d+_)?EXECUTE LVM_\w+ THINPOOL_\w+ DOCKER(_PERFORM_TEST)? SINGULARITY
        (SLOT_TYPE_\d+_)?CONSUMPTION_POLICY
    """,
}
_PATTERNS = {daemon: re.compile("|".join(names.split())) for daemon, names in _READ_AT_START.items()}
_DAEMONS = {*_READ_AT_START, "SHARED_PORT"}
_PLACE = re.compile(
    "NETWORK_(INTERFACE|HOSTNAME)|DEFAULT_DOMAIN_NAME|NO_DNS|BIND_ALL_INTERFACES|ENABLE_IPV[46]|TCP_FORWARDING_HOST"
    "|PRIVATE_NETWORK_(NAME|INTERFACE)|IN_(LOW|HIGH)PORT|USE_SHARED_PORT|SHARED_PORT_(PORT|ARGS)|COLLECTOR_PORT"
    "|WANT_UDP_COMMAND_SOCKET"
)


def moves_host(knob: str) -> bool:
    """Whether new starters, shadows and tools would take a knob up ahead of their daemons, and so lose touch."""
    return bool(_PLACE.fullmatch(knob.upper().rpartition(".")[2]))


def needs_restart(knob: str, daemons: Collection[str]) -> bool:
    """Whether a change of `knob` takes a restart of a host that runs `daemons`."""
    prefix, _, name = knob.upper().rpartition(".")
    if prefix and not (prefix in _DAEMONS and prefix in {*daemons, "MASTER", "SHARED_PORT"}):
        return False
    return any(pattern.fullmatch(name) for daemon, pattern in _PATTERNS.items() if daemon in {*daemons, "MASTER"})


def unapplied(
    running: Mapping[str, str], before: Mapping[str, str], after: Mapping[str, str], daemons: Collection[str]
) -> dict[str, str]:
    """The knobs that wait for a restart, each with the value in use. `running` is the same from earlier changes.

    A knob that returns to the value in use waits no more.
    """
    changed = {knob: before.get(knob, "") for knob in {*before, *after} if before.get(knob, "") != after.get(knob, "")}
    in_use = {knob: value for knob, value in changed.items() if needs_restart(knob, daemons)} | dict(running)
    return {knob: value for knob, value in sorted(in_use.items()) if value != after.get(knob, "")}
