---
# Each job gets a network of its own, at the rate of its request_bandwidth.
job_network_enabled: true
