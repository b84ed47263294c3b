---
# Each job gets a network of its own, by which the switch tells one project's traffic from another's.
job_network_enabled: true
