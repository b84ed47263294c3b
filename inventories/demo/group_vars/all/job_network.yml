---
# Each job gets a network of its own, at the rate of its request_bandwidth.
job_network_enabled: true
# Mbit/s that jobs can reserve on each execute point. Left out, it follows from the uplink's speed.
job_network_bandwidth: 1000
