---
all:
  vars:
    pool_name: bench.example
    pool_child_collectors: 2
    lab_image: forky
central_managers:
  hosts:
    cm1: {ansible_host: 10.77.0.10}
execute_points:
  hosts:
    ep1: {ansible_host: 10.77.0.14}
