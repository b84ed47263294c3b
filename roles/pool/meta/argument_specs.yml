---
argument_specs:
  main:
    short_description: Install, secure and configure HTCondor
    description:
      - Makes each host a central manager, an access point, an execute point or any mix of them, by its membership of
        the groups C(central_managers), C(access_points) and C(execute_points).
      - Set the options in the inventory or as extra variables. The whole site is planned from those alone.
    options:
      pool_name:
        type: str
        required: true
        description:
          - The pool's name, the same on every host. Letters, digits, dots, hyphens and underscores.
          - It is the issuer of the pool's tokens, and the domain of its users unless O(pool_uid_domain) is set.
      pool_address:
        type: list
        elements: str
        description:
          - The address that this host advertises, or one IPv4 and one IPv6 address. A host on two networks may add its
            address in a second zone of O(pool_zones), which its neighbours there then use.
          - The default is C(ansible_host) if that is an address, or else the host's address on its route to the
            central manager.
      pool_zones:
        type: list
        elements: dict
        default: []
        description:
          - The networks that lie behind NAT or a firewall, the same on every host. Hosts of one zone reach each other
            freely. Those in no zone are in C(outside), where nothing is in the way.
        options:
          name:
            type: str
            required: true
            description: Letters, digits, dots, hyphens and underscores.
          inside:
            type: str
            description: The zone around this one. The default is C(outside).
          networks:
            type: list
            elements: str
            default: []
            description: Such as V(10.1.0.0/16). A host with an address in one needs no O(pool_zone).
          nat:
            type: bool
            default: false
            description: Whether the zone's IPv4 addresses are hidden from the rest.
          hairpin:
            type: bool
            default: false
            description: Whether hosts behind this NAT can reach the addresses that it forwards.
          inbound_ports:
            type: raw
            description:
              - The TCP ports that the zone's firewall lets in for HTCondor, as in V(9618, 9700-9800), V(all) or V(none).
              - The default is V(all), and V(none) behind NAT.
          outbound_ports:
            type: raw
            description: The TCP ports to which the zone's hosts may connect beyond it. The default is V(all).
      pool_zone:
        type: str
        description: The zone of O(pool_zones) that this host is in. The default is the one that has its address.
      pool_forwarded_address:
        type: str
        description: An address outside this host's NAT, at which O(pool_port) is forwarded to the same port here.
      pool_port:
        type: int
        description: This host's shared port. The default is 9618 or, if its zone keeps that out, the first that it lets in.
      pool_shared_port:
        type: bool
        default: true
        description: Whether this host's daemons all listen behind O(pool_port). Those of a central manager always do.
      pool_port_range:
        type: raw
        description:
          - Ports, as in V(9700-9800), for what listens apart from the shared port. These are users' tools that a worker
            calls back and, without O(pool_shared_port), every daemon.
          - The default for such a host is the widest range that its zone lets in.
      pool_ccb:
        type: bool
        description: Whether this host is reached through brokers on the central managers. Unset, it is if it must be.
      pool_listen_everywhere:
        type: bool
        description:
          - Whether HTCondor listens on every address of this host, or on O(pool_address) alone.
          - Unset, it keeps to O(pool_address) on a host whose C(ansible_host) is another address.
      pool_ip:
        type: str
        default: auto
        choices: [auto, ipv4, ipv6, both]
        description:
          - The IP versions that HTCondor uses here. The host finds its own address in each that the inventory lacks.
          - V(auto) means those of the host's addresses or, with none known, of its zone or the first central manager.
      pool_ip_preference:
        type: str
        default: ipv4
        choices: [ipv4, ipv6]
        description: The version to use where both ends have both. HTCondor still takes a public address over a private one.
      pool_dns:
        type: bool
        default: true
        description: Whether hosts' names resolve. If not, HTCondor looks up nothing, and a host has its inventory name.
      pool_max_running_jobs:
        type: int
        description: The most jobs that an access point runs at once. HTCondor's default is up to 10,000.
      pool_max_open_files:
        type: int
        default: 1048576
        description: The most file descriptors that this host lets a daemon have, such as a container's hard limit.
      pool_negotiator:
        type: bool
        default: true
        description:
          - Whether this central manager may negotiate. Of several that may, one does at a time.
          - Without it a manager only collects and brokers.
      pool_child_collectors:
        type: int
        description:
          - How many child collectors each central manager runs for the execute points' updates.
          - Unset, it follows from the number of execute points.
      pool_ccb_collectors:
        type: int
        description:
          - How many collectors each central manager runs that do nothing but broker connections.
          - Unset, it follows from the number of hosts that need a broker.
      pool_uid_domain:
        type: str
        description: The domain in users' identities, as in C(alice@example.org). The default is O(pool_name).
      pool_shared_homes:
        type: bool
        default: false
        description:
          - Whether this host has the site's accounts and home directories.
          - Between such hosts jobs run as their owner and need no file transfer. Elsewhere they run as C(nobody).
      pool_gpus:
        type: bool
        default: false
        description: Whether an execute point finds its GPUs, offers them to jobs and reports their use.
      pool_package_source:
        type: str
        default: distribution
        choices: [distribution, htcondor, none]
        description:
          - Where HTCondor comes from. V(distribution) uses the repositories that the host already has.
          - V(htcondor) adds HTCondor's own repository for O(pool_version). V(none) expects it to be installed.
      pool_version:
        type: raw
        description:
          - The HTCondor version, as a series (V("25.0") for long-term support, V("25.x") for features) or a release
            (V("25.0.3")).
          - A host with another version changes to this one when it runs no job. Unset, an installed version stays.
      pool_update:
        type: bool
        default: false
        description:
          - Whether to take the newest package of O(pool_version) or, with none set, of the installed series.
          - Give it with C(-e) to C(site) or C(roll) to get security fixes. The change waits for an idle host.
      pool_repository_url:
        type: str
        default: https://htcss-downloads.chtc.wisc.edu/repo
        description: HTCondor's repositories, or a mirror of them with the same layout.
      pool_signing_key:
        type: str
        no_log: true
        description:
          - The secret that signs hosts' tokens, from Ansible Vault, of at least 32 characters. Only central managers
            get it.
          - Unset, the first central manager makes one. A key that is in place is never replaced.
      pool_user_signing_key:
        type: str
        no_log: true
        description: The secret that signs users' tokens on an access point. Unset, each access point makes its own.
      pool_confirm_timeout:
        type: int
        default: 120
        description: Seconds to wait for a host's daemons to appear in the collector. V(0) skips the confirmation.
      pool_roll_timeout:
        type: int
        default: 86400
        description: Seconds that the playbook C(roll) waits for a host's jobs before it gives up and reopens the host.
      pool_roll_batch:
        type: str
        default: "1"
        description: How many hosts the playbook C(roll) drains at once, as in V(5) or V(10%). Give it with C(-e).
      pool_config:
        type: dict
        default: {}
        description:
          - Any HTCondor knob, with its value as text, a number, a boolean or a list. Macros work as in HTCondor.
          - A key such as C(use feature) takes a template or a list of them.
          - Broken expressions, removed knobs and near-miss spellings are errors.
      pool_config_unchecked:
        type: list
        elements: str
        default: []
        description: Knobs, macros and templates in O(pool_config) to take as they are, though they look like mistakes.
      pool_projects:
        type: list
        elements: dict
        default: []
        description:
          - The site's projects. Each is an accounting group that only its members can use.
          - A job counts for the first project that lists its owner, unless C(accounting_group) names another of theirs.
        options:
          name:
            type: str
            required: true
            description: Letters, digits and underscores.
          members:
            type: list
            elements: str
            default: []
            description: Users, as V(alice) in the pool's own domain or V(bob@example.org) in another.
          share:
            type: float
            default: 1
            description: The project's weight against the other projects.
          cpus:
            type: int
            description: A fixed quota of cores, in place of the one that O(pool_projects[].share) gives.
          surplus:
            type: bool
            description: Whether the project may use idle cores beyond its quota. The default is O(pool_share_surplus).
          wan_rate:
            type: raw
            description:
              - The project's guaranteed rate on the WAN link, in each direction, in Mbit/s or with a unit.
              - Projects without one divide what is left of the link by O(pool_projects[].share).
          wan_max_rate:
            type: raw
            description: The most that the project gets of the WAN link when others are idle. The default is all of it.
      pool_share_surplus:
        type: bool
        default: true
        description: Whether projects may use idle cores beyond their quotas. If not, a quota is also a cap.
      pool_exact_quotas:
        type: bool
        default: true
        description:
          - Whether the negotiator places each job itself when there are projects, so that quotas hold to the core.
          - If not, it hands out whole nodes, and each user can exceed a quota by up to one node.
      pool_no_project_percent:
        type: float
        default: 5
        description: The percentage of the cores left after fixed quotas that is the quota of all users in no project.
      pool_default_cpus:
        type: int
        description: Cores for a job that sets no C(request_cpus).
      pool_max_cpus:
        type: int
        description: The most cores that one job may request.
      pool_default_gpus:
        type: int
        description: GPUs for a job that sets no C(request_gpus).
      pool_max_gpus:
        type: int
        description: The most GPUs that one job may request.
      pool_default_memory:
        type: str
        description: Memory for a job that sets no C(request_memory), such as V(2GB). A bare number is in MB.
      pool_max_memory:
        type: str
        description: The most memory that one job may request, such as V(64GB).
      pool_default_disk:
        type: str
        description: Disk for a job that sets no C(request_disk), such as V(10GB).
      pool_max_disk:
        type: str
        description: The most disk that one job may request, such as V(1TB).
      pool_default_walltime:
        type: str
        description: How long a job that sets no C(allowed_job_duration) may run before it is held, such as V(24h).
      pool_max_walltime:
        type: str
        description: How long any job may run before it is held, such as V(72h) or V(3d).
