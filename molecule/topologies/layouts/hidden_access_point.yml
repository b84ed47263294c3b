---
# The manager is in a cloud, behind a forwarded address. The access point is behind a NAT that forwards nothing.
all:
  vars:
    pool_name: hidden.test
    pool_zones:
      - {name: cloud, networks: [10.3.0.0/24], nat: true, hairpin: true}
      # The same addresses, behind another NAT.
      - {name: office, networks: [10.3.0.0/24], nat: true}
central_managers:
  hosts:
    cm1: {pool_zone: cloud, pool_address: 10.3.0.10, pool_forwarded_address: 203.0.113.3, lab_image: forky}
access_points:
  hosts:
    ap1: {pool_zone: office, pool_address: 10.3.0.10, lab_image: forky}
execute_points:
  hosts:
    ep1: {pool_ip: both} # known by name only, so it finds its own addresses
