"""Starts a move of the host's addresses, and confirms it over a connection that was opened after it."""

from __future__ import annotations

from ansible_collections.larkpool.htcondor.plugins.plugin_utils.confirmed_change import ConfirmedChange


class ActionModule(ConfirmedChange):
    module = "larkpool.htcondor.uplink_bridge"
    phases = ("wait", "confirm")
    change = "the move"
