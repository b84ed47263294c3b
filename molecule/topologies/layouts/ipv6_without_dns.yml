---
# No host has an IPv4 address, and no name resolves, not even a host's own. The workers' network has no way out.
all:
  vars:
    pool_name: six.test
    pool_dns: false
    pool_port: 9700
    pool_zones:
      - {name: site, networks: ["2001:db8:1::/64"]}
      - {name: island, inside: site, networks: ["fd7b::/64"], inbound_ports: none, outbound_ports: none}
central_managers:
  hosts:
    cm1: {pool_address: ["2001:db8:1::10", "fd7b::10"]}
access_points:
  hosts:
    ap1: {pool_address: ["2001:db8:1::11", "fd7b::11"]}
execute_points:
  hosts:
    ep1: {pool_address: "fd7b::21"}
