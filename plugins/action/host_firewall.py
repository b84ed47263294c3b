"""Tries new firewall rules, and confirms them over a connection that was opened through them."""

from __future__ import annotations

from ansible_collections.larkpool.htcondor.plugins.plugin_utils.confirmed_change import ConfirmedChange


class ActionModule(ConfirmedChange):
    module = "larkpool.htcondor.host_firewall"
    change = "its firewall changed"
