"""The bridge's connections to the controllers."""

from collections.abc import Sequence
from typing import Any

from ansible_collections.larkpool.htcondor.plugins.module_utils import ovsdb
from ansible_collections.larkpool.htcondor.plugins.module_utils.certificates import Identity
from ansible_collections.larkpool.htcondor.plugins.module_utils.daemons import OPENFLOW_PORT, SWITCH
from ansible_collections.larkpool.htcondor.plugins.module_utils.ovsdb import OWNER, Operation, from_set, to_map, to_set

from larkpool.shared.bridge import Bridge

_TAG = to_map({OWNER: SWITCH.name})
_OURS = ["external_ids", "includes", _TAG]
_CONNECTION = {"connection_mode": "out-of-band", "max_backoff": 1000, "inactivity_probe": 15000}


def changes(database: ovsdb.Ovsdb, bridge: Bridge, addresses: Sequence[str]) -> list[Operation]:
    """OVS empties a bridge's table when it gets its first controller or loses its last."""
    identity = Identity(SWITCH.name)
    files = {
        "private_key": str(identity.key),
        "certificate": str(identity.certificate),
        "ca_cert": str(identity.authority),
    }
    targets = {f"ssl:{f'[{each}]' if ':' in each else each}:{OPENFLOW_PORT}" for each in addresses}
    (found,), controllers, tls = (
        result["rows"]
        for result in database.transact(
            ovsdb.select("Bridge", ["controller"], bridge.where),
            ovsdb.select("Controller", ["_uuid", "target"], _OURS),
            ovsdb.select("SSL", list(files), _OURS),
        )
    )
    operations: list[Operation] = []
    if targets and tls != [files]:
        operations.append(ovsdb.insert("SSL", "tls", {**files, "external_ids": _TAG}))
        operations.append(ovsdb.update("Open_vSwitch", {"ssl": ["named-uuid", "tls"]}))
    elif tls and not targets:
        operations.append(ovsdb.update("Open_vSwitch", {"ssl": to_set([])}))
    if {row["target"] for row in controllers} != targets or len(from_set(found["controller"])) != len(targets):
        references: list[Any] = []
        for number, target in enumerate(sorted(targets)):
            row = {"target": target, "external_ids": _TAG, **_CONNECTION}
            operations.append(ovsdb.insert("Controller", f"controller{number}", row))
            references.append(["named-uuid", f"controller{number}"])
        operations.append(ovsdb.update("Bridge", {"controller": to_set(references)}, bridge.where))
    return operations
