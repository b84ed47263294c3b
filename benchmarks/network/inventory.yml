---
# ep1 shapes its jobs. ep2 is the same host without job networking, and runs the CNI plugins.
all:
  vars:
    pool_name: bench.test
    pool_config:
      NUM_CPUS: 8
      NEGOTIATOR_INTERVAL: 2
      NEGOTIATOR_MIN_INTERVAL: 1
      NEGOTIATOR_CYCLE_DELAY: 1
      TOOL_TIMEOUT_MULTIPLIER: 5
  hosts:
    wan:
      ansible_host: 10.77.0.90
  children:
    central_managers:
      hosts:
        cm1:
          ansible_host: 10.77.0.10
    access_points:
      hosts:
        cm1:
    execute_points:
      hosts:
        ep1:
          ansible_host: 10.77.0.21
          job_network_enabled: true
          job_network_datapath: userspace
          job_network_wheelhouse: /srv/wheelhouse
          job_network_bandwidth: 1000
        ep2:
          ansible_host: 10.77.0.22
