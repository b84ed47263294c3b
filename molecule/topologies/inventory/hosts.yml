---
# One mixed pool, in which every host stands somewhere else. The lab builds a router for each zone.
all:
  vars:
    pool_name: zones.test
    pool_zones:
      - {name: dmz, networks: [198.51.100.0/24, "fd78::/64"], inbound_ports: 20000-20100}
      - {name: farm, networks: [10.1.0.0/24], nat: true}
      - {name: campus, networks: [10.2.0.0/24, "fd79::/64"], nat: true, inbound_ports: "9620, 9700-9710"}
      - {name: six, networks: ["fd7a::/64"], inbound_ports: none}
  children:
    central_managers:
      hosts:
        cm1: {ansible_host: 10.77.0.10, pool_address: [10.77.0.10, "fd77::10"], lab_image: forky}
        cm2: {pool_address: [198.51.100.10, "fd78::10"], lab_image: forky}
    access_points:
      hosts:
        # It has a second link, to the farm.
        ap1: {ansible_host: 10.77.0.11, pool_address: [10.77.0.11, "fd77::11", 10.1.0.11], pool_ip_preference: ipv6}
        ap2: {pool_address: [10.2.0.11, "fd79::11"], pool_forwarded_address: 203.0.113.2}
    execute_points:
      hosts:
        farm1: {pool_address: 10.1.0.21, host_firewall_enabled: true}
        campus1: {pool_address: 10.2.0.21, lab_image: forky}
        six1: {pool_address: "fd7a::21"}
        # Managed over another network than the pool's.
        open1: {ansible_host: 10.77.0.21, pool_address: "fd77::21", lab_image: forky}
        ranged1:
          pool_address: 198.51.100.21
          pool_shared_port: false
          job_network_enabled: false
