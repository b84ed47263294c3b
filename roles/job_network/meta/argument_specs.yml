---
argument_specs:
  main:
    short_description: Give each job its own network, at the rate that it asks for
    description:
      - Makes Bandwidth a slot resource, and runs each job in a network namespace with a pair of Open vSwitch queues.
      - A rate is a number of Mbit/s, or has a unit, as in C(2.5Gbit).
    options:
      job_network_enabled:
        type: bool
        default: false
        description: Whether this execute point shapes its jobs. Turning it off or on spares the jobs that are running.
      job_network_bandwidth:
        type: raw
        description:
          - What jobs can reserve on this node, in each direction, up to 400 Gbit/s.
          - The default is 90% of the uplink's speed.
      job_network_floor:
        type: raw
        description:
          - What is kept, on top of O(job_network_bandwidth), for the jobs that ask for nothing.
          - The default is an eighteenth of that (5% of the uplink), and at least 1 Mbit/s.
      job_network_max_request:
        type: raw
        description:
          - The most that one job may ask for.
          - The default is the largest O(job_network_bandwidth) if every shaped node sets one, or else 400 Gbit/s.
      job_network_mode:
        type: str
        default: nat
        choices: [nat, routed, bridged]
        description:
          - V(nat) hides jobs behind their host's address, and needs nothing from the site.
          - V(routed) gives them addresses from O(job_network_subnets), which the site routes to this host.
          - V(bridged) puts them on the host's own network, with O(job_network_addresses).
      job_network_subnets:
        type: list
        elements: str
        description:
          - An IPv4 subnet, an IPv6 subnet, or one of each. The host takes the first address.
          - Required in mode V(routed). In mode V(nat) the default is C(10.255.240.0/21) and C(fd4c:6172:6b70::/64).
      job_network_addresses:
        type: list
        elements: str
        description:
          - Required in mode V(bridged). For IPv4, the word C(dhcp) or a range such as C(10.0.1.64-10.0.1.191).
          - For IPv6, a range too. Without one, each job derives an address from its host's /64.
      job_network_interface:
        type: str
        description: The uplink. The default is the interface of the default route.
      job_network_loopback_ports:
        type: list
        elements: int
        description: Ports of the host's 127.0.0.0/8 that jobs can reach besides 53, such as that of a local proxy.
      job_network_policy:
        type: list
        elements: dict
        default: []
        description: Rules that limit whom jobs may talk to. Traffic passes if every rule that binds its job lets it.
        options:
          action:
            type: str
            required: true
            choices: [block, isolate, keep_inside]
            description:
              - V(block) stops all of a job's traffic but HTCondor's own.
              - V(isolate) stops traffic between a job and the jobs of any other user.
              - V(keep_inside) stops traffic that leaves O(job_network_site_networks).
          users:
            type: list
            elements: str
            description: Whose jobs it binds, as V(alice) in the pool's own domain or V(bob@example.org) in another.
          projects:
            type: list
            elements: str
            description: The projects whose jobs it binds.
          everyone:
            type: bool
            description: Whether it binds every job, in place of naming users and projects.
          allow:
            type: list
            elements: dict
            description: Exceptions to V(block) or V(keep_inside).
            options:
              networks:
                type: list
                elements: str
                description: Addresses or networks. The default is any.
              ports:
                type: list
                elements: str
                description: Their ports, or ranges such as V(1094-1095). The default is any.
              protocol:
                type: str
                choices: [tcp, udp]
                description: The default is both.
      job_network_site_networks:
        type: list
        elements: str
        description:
          - The site's own networks, of both IP versions. Those of the inventory's hosts and jobs are added.
          - Required by V(keep_inside). It also keeps local traffic out of projects' source ports and hardware queues.
      job_network_dhcp_pools:
        type: list
        elements: str
        description: The ranges from which jobs get DHCP addresses. Required with a controller, and by V(isolate).
      job_network_project_ports:
        type: int
        default: 2048
        description:
          - In mode V(nat) with a WAN switch, how many source ports each project has on a node, from 256 to 8192.
          - That bounds its connections to one remote port. A node tells 22,528 divided by this many projects apart.
      job_network_ready_namespaces:
        type: int
        description: How many namespaces are kept ready. The default is one a core, from 16 to 64.
      job_network_datapath:
        type: str
        default: kernel
        choices: [kernel, userspace]
        description: The datapath of Open vSwitch. V(userspace) is for containers, and tops out near 1 Gbit/s.
      job_network_ovs_package:
        type: str
        description:
          - The package of Open vSwitch.
          - The default is C(openvswitch-switch) on Debian and Ubuntu, and C(openvswitch3.3) on EL9.
      job_network_wheelhouse:
        type: str
        description: A directory on the node with the agent's locked dependencies, for nodes that have no internet.
  remove:
    short_description: Turn job networking off
    description: Removes the agent, the bridge and the queues, once the jobs that use them have ended.
    options: {}
