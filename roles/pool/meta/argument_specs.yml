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
          - The address that this host advertises, or one IPv4 and one IPv6 address.
          - The default is C(ansible_host) if that is an address, or else the host's address on its route to the
            central manager.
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
      pool_repository_url:
        type: str
        default: https://research.cs.wisc.edu/htcondor/repo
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
      pool_config:
        type: dict
        default: {}
        description: Any HTCondor knob, with its value.
