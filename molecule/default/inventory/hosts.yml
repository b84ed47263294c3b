---
# A 25 manager matches execute points of both versions. A 23.9 manager never matches one of 25.
all:
  vars:
    pool_name: lab.example
    pool_config: "{{ quick | combine(extra_config | default({})) }}"
    quick:
      NEGOTIATOR_INTERVAL: 2
      NEGOTIATOR_CYCLE_DELAY: 1
      NEGOTIATOR_MIN_INTERVAL: 1
      SCHEDD_MIN_INTERVAL: 1
      # The negotiator comes often enough unasked, and two daemons that call each other at once stall for 20 s.
      SCHEDD_SEND_RESCHEDULE: false
      TOOL_TIMEOUT_MULTIPLIER: 5
  hosts:
    spare: {ansible_host: 10.77.0.14, lab_image: bare}
central_managers:
  hosts:
    cm1: {ansible_host: 10.77.0.10, lab_image: forky}
access_points:
  hosts:
    ap1: {ansible_host: 10.77.0.11, lab_shared_home: true, pool_shared_homes: true}
execute_points:
  hosts:
    ep1: {ansible_host: 10.77.0.12, lab_shared_home: true, pool_shared_homes: true}
    ep2: {lab_image: forky} # known by name only, so it finds its own address
