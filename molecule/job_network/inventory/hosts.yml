---
# A 25.x manager matches execute points of both versions. ep2 is reached through CCB.
all:
  vars:
    pool_name: shaped.test
    # Jobs run as their owners, who have the shell that condor_ssh_to_job needs.
    pool_shared_homes: true
    job_network_enabled: true
    job_network_datapath: userspace
    job_network_wheelhouse: /srv/wheelhouse
    job_network_bandwidth: 1000
    job_network_max_request: 800
    job_network_loopback_ports: [3128]
    job_network_ready_namespaces: 8
    pool_config:
      NUM_CPUS: 20
      NEGOTIATOR_INTERVAL: 2
      NEGOTIATOR_MIN_INTERVAL: 1
      NEGOTIATOR_CYCLE_DELAY: 1
      SCHEDD_MIN_INTERVAL: 1
      PERIODIC_EXPR_INTERVAL: 2
      STARTER_UPDATE_INTERVAL: 5
      STARTER_NOT_RESPONDING_TIMEOUT: 15
      STARTER_FIRST_CHILDALIVE_DELAY: 0
      # The negotiator comes often enough unasked, and two daemons that call each other at once stall for 20 s.
      SCHEDD_SEND_RESCHEDULE: false
      TOOL_TIMEOUT_MULTIPLIER: 5
  hosts:
    wan:
      ansible_host: 10.77.0.90
  children:
    central_managers:
      hosts:
        cm1:
          ansible_host: 10.77.0.10
          lab_image: forky
    access_points:
      hosts:
        ap1:
          ansible_host: 10.77.0.11
    execute_points:
      hosts:
        ep1:
          ansible_host: 10.77.0.21
        ep2:
          ansible_host: 10.77.0.22
          lab_image: forky
          pool_ccb: true
