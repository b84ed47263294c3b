---
# A second pool, with an inventory of its own. It has accounts of the same names as the first one's users.
all:
  vars:
    pool_name: far.example
    pool_shared_homes: true
    pool_projects:
      - {name: atlas, members: [user1]}
    pool_flock_from:
      - {name: lab.example, trusted: true}
    pool_config: {NEGOTIATOR_INTERVAL: 2, NEGOTIATOR_CYCLE_DELAY: 1, NEGOTIATOR_MIN_INTERVAL: 1}
central_managers:
  hosts:
    far: {ansible_host: 10.77.0.20}
execute_points:
  hosts:
    far:
