---
all:
  hosts:
    node:
      ansible_host: 10.77.0.21
      lab_nics: 2
      lab_packages: &offered [firewalld, docker.io, iptables, network-manager, ifupdown, dhcpcd-base]
    peer:
      ansible_host: 10.77.0.90
      lab_mtu: 9000
    plain:
      ansible_host: 10.77.0.31
      lab_mtu: 9000
    networkd:
      ansible_host: 10.77.0.32
      lab_mtu: 9000
    networkmanager:
      ansible_host: 10.77.0.33
      lab_mtu: 9000
      lab_packages: *offered
    ifupdown:
      ansible_host: 10.77.0.34
      lab_mtu: 9000
      lab_packages: *offered
