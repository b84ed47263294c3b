---
all:
  vars:
    pool_name: lab.example
    pool_guests: true
    pool_child_collectors: 1
    pool_config: "{{ quick | combine(extra_config | default({})) }}"
    quick:
      NEGOTIATOR_INTERVAL: 2
      NEGOTIATOR_CYCLE_DELAY: 1
      NEGOTIATOR_MIN_INTERVAL: 1
      SCHEDD_MIN_INTERVAL: 1
      SCHEDD_SEND_RESCHEDULE: false
      # Two daemons that call each other at the same instant both stall for 20 s, as long as a tool waits.
      TOOL_TIMEOUT_MULTIPLIER: 5
  hosts:
    # The other pool, and the worker that Ansible doesn't manage.
    far: {ansible_host: 10.77.0.20}
    guest: {ansible_host: 10.77.0.21}
central_managers:
  hosts:
    cm1: {ansible_host: 10.77.0.10, lab_image: forky}
    cm2: {ansible_host: 10.77.0.14, lab_image: forky}
access_points:
  hosts:
    ap1: {ansible_host: 10.77.0.11}
execute_points:
  hosts:
    ep1: {ansible_host: 10.77.0.12}
