---
argument_specs:
  main:
    short_description: Look after a pool's keys, tokens, backups and outsiders
    description:
      - Each playbook runs the tasks of its own name, which are C(rotate_key), C(renew_tokens), C(revoke_host),
        C(admit_host), C(invite_guest), C(invite_access_point), C(backup) and C(restore).
      - The first four options belong in the inventory, where C(site) reads them. Give the others with C(-e).
    options:
      pool_token_lifetime:
        type: str
        description:
          - How long this host's token is good for, such as V(90d). At least an hour. Unset, it never lapses.
          - C(site) and C(renew_tokens) replace a token once a third of its life has passed.
      pool_guests:
        type: bool
        default: false
        description: Whether workers may join with a token from C(invite_guest). They get jobs with C(WantGlidein) only.
      pool_flock_to:
        type: list
        elements: dict
        default: []
        description: The pools in which this access point's jobs may run when they find no room here, in order.
        options:
          name:
            type: str
            required: true
            description: That pool's O(pool_name).
          uid_domain:
            type: str
            description: That pool's O(pool_uid_domain), if it sets one.
          managers:
            type: list
            elements: str
            required: true
            description: Its central managers, each as a name or an address, with C(:PORT) if that is not 9618.
          token:
            type: str
            required: true
            no_log: true
            description: What its playbook C(invite_access_point) made for this access point. Keep it in Vault.
          jobs:
            type: str
            default: willing
            choices: [willing, all]
            description: V(willing) sends jobs that set C(WantFlocking) to true, and V(all) those that don't set it false.
      pool_flock_from:
        type: list
        elements: dict
        default: []
        description: The pools whose access points may run jobs here, once C(invite_access_point) has given them a token.
        options:
          name:
            type: str
            required: true
            description: The domain of that pool's users, which is its O(pool_name) unless it sets O(pool_uid_domain).
          trusted:
            type: bool
            default: false
            description:
              - Whether root on its access points is trusted as on this pool's own.
              - Required if jobs run as their owner on any execute point, or if there is a network policy.
      pool_renew_all:
        type: bool
        default: false
        description: Whether C(renew_tokens) also replaces tokens that are not due.
      pool_retire_old_key:
        type: bool
        default: false
        description:
          - Whether C(rotate_key) retires the old key though hosts or outsiders still depend on it, as after a leak.
          - Unless the key is in Vault, it makes a new one even while a rotation is unfinished.
          - It also restarts the collectors, to end the sessions that the old key opened.
      pool_revoke_host:
        type: str
        description: Whom C(revoke_host) shuts out. A host's name in the inventory, or the name of an invitation.
      pool_revoke_confirm:
        type: str
        description: The same name again. Unset, the playbook asks for it.
      pool_revoke_machine:
        type: str
        description: The host's C(FULL_HOSTNAME), if neither the host nor a collector can tell it.
      pool_revoke_compromised:
        type: bool
        default: false
        description: Whether to keep from logging in to the host, and to send the jobs that run there back to the queue.
      pool_admit_host:
        type: str
        description: The revoked name that C(admit_host) lets in again. Its earlier tokens stay void.
      pool_invite_name:
        type: str
        description: A name for the guest or, for C(invite_access_point), that host's C(FULL_HOSTNAME).
      pool_invite_from:
        type: str
        description: The entry of O(pool_flock_from) that the access point belongs to, if there are several.
      pool_invite_lifetime:
        type: str
        description: How long the token is good for. A guest's default is V(24h), and an access point's never lapses.
      pool_invite_managers:
        type: list
        elements: str
        description: Where a guest finds the central managers. The default is their forwarded or else own addresses.
      pool_invite_dir:
        type: path
        description: The directory on the control node in which the invitation's own directory is made.
      pool_backup_dir:
        type: path
        description: The directory on the control node that holds backups, as C(HOST/TIME).
      pool_backup_encrypt:
        type: bool
        default: true
        description: Whether backups are encrypted with the run's Vault password. If not, only their mode protects them.
      pool_backup_parts:
        type: list
        elements: str
        default: [keys, accountant, queue]
        choices: [keys, accountant, queue]
        description: What C(backup) saves and C(restore) puts back.
      pool_backup_spool:
        type: bool
        default: true
        description: Whether a backup of the queue holds the files that jobs have in the spool.
      pool_restore_backup:
        type: str
        description: The time, as in the directory's name, of the backup to restore. The default is the host's newest.
      pool_restore_overwrite:
        type: list
        elements: str
        default: []
        description: The hosts on which C(restore) may set aside a queue, priorities or keys that are in use.
