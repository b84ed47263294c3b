---
all:
  vars:
    pool_name: bench.example
    pool_config: {RUNBENCHMARKS: false}
central_managers:
  hosts:
    cm1: {ansible_host: 10.77.0.10}
access_points:
  hosts:
    ap1: {ansible_host: 10.77.0.11}
execute_points:
  hosts:
    ep1: {ansible_host: 10.77.0.12}
