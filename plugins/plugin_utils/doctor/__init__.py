"""Doctor's side on the control node: what to ask each host, what the answers mean, and the report."""
