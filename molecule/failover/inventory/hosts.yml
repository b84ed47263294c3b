---
all:
  vars:
    pool_name: lab.example
    pool_child_collectors: 2
    pool_ccb_collectors: 1
    pool_config: "{{ quick | combine(extra_config | default({})) }}"
    quick:
      NEGOTIATOR_INTERVAL: 2
      NEGOTIATOR_CYCLE_DELAY: 1
      NEGOTIATOR_MIN_INTERVAL: 1
      SCHEDD_MIN_INTERVAL: 1
      REPLICATION_INTERVAL: 3
      SCHEDD_SEND_RESCHEDULE: false
      NUM_CPUS: 4
      # Containers have no cgroup controllers. A starter that can't read its job's usage never tells the startd its
      # address, so no shadow could reconnect.
      BASE_CGROUP: ""
      STARTD_DEBUG: D_SECURITY
      MASTER_HAD_BACKOFF_CONSTANT: 2
central_managers:
  hosts:
    cm1: {ansible_host: 10.77.0.10, lab_image: forky}
    cm2: {ansible_host: 10.77.0.11, lab_image: forky, pool_port: 9700}
access_points:
  vars:
    lab_shared_home: true
    pool_shared_homes: true
    pool_failover_name: submit
    pool_failover_spool: /home/spool
    pool_failover_timeout: 10
  hosts:
    ap1: {ansible_host: 10.77.0.12}
    ap2: {ansible_host: 10.77.0.13}
execute_points:
  hosts:
    ep1: {ansible_host: 10.77.0.14, pool_ccb: true}
    ep2: {ansible_host: 10.77.0.15, lab_image: forky}
