---
argument_specs:
  main:
    short_description: Share a WAN link between projects
    description:
      - Makes each host of the group C(sdn_switches) an Open vSwitch between the site and its WAN link, with a queue
        for each project in each direction, or describes a hardware switch that has its queues already.
      - A rate is a number of Mbit/s, or has a unit, as in C(2.5Gbit). Projects' rates are in C(pool_projects).
    options:
      sdn_switch_enabled:
        type: bool
        default: true
        description: Turning it off removes the queues and the controller. The switch goes on forwarding.
      sdn_switch_type:
        type: str
        default: ovs
        choices: [ovs, hardware]
        description: Ansible never connects to a V(hardware) switch. Only the controller does.
      sdn_switch_wan_port:
        type: str
        description: The interface that leads to the WAN, with no address on it. On hardware, its OpenFlow number.
      sdn_switch_site_ports:
        type: list
        elements: str
        description: The interfaces that lead to the site, with no addresses on them.
      sdn_switch_wan_rate:
        type: raw
        description:
          - What the WAN link carries in each direction. Required for V(ovs).
          - Give a little less than the narrowest hop has, so that traffic queues here and not there.
      sdn_switch_unclassified_rate:
        type: raw
        description: The guarantee of all traffic that is in no queue. The default is 4% of the link.
      sdn_switch_named_queues:
        type: list
        elements: dict
        default: []
        description: Queues that belong to no project, for the rules of transfer servers.
        options:
          name:
            type: str
            required: true
            description: Letters, digits and underscores.
          rate:
            type: raw
            description: The guaranteed rate. The default is next to none.
          max_rate:
            type: raw
            description: The most that the queue gets when others are idle. The default is the whole link.
      sdn_switch_datapath:
        type: str
        choices: [kernel, userspace]
        description: The datapath of Open vSwitch. The default is C(job_network_datapath).
      sdn_switch_queues:
        type: dict
        description: On hardware, the number of each project's or named queue on the WAN port.
      sdn_switch_inbound_queues:
        type: dict
        description: On hardware, their numbers on the port that leads to the site. Unset, inbound traffic gets none.
      sdn_switch_table_size:
        type: int
        description: On hardware, how many flows Larkpool may put in the switch. Required there.
      sdn_switch_table:
        type: int
        description: On hardware, the OpenFlow table that is Larkpool's. The default is 0.
  remove:
    short_description: Remove the queues and the switch keeper
    description: The switch stays, and forwards as a plain one.
    options: {}
