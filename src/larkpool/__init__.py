"""Larkpool's command, daemons and lab."""
