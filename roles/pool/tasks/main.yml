---
- name: Install HTCondor and its keys
  larkpool.htcondor.pool_host:
  register: __pool_host

- name: Get what the host lacks from a central manager
  ansible.builtin.include_tasks: credentials.yml
  vars:
    # The managers have just told theirs, so this costs no call.
    __pool_behind: >-
      {{ __pool_host.bars_hosts | default(none) is false and inventory_hostname not in groups.central_managers
         and groups.central_managers | map('extract', hostvars, ['__pool_host', 'bars_hosts']) | map('default', false) is any }}
  when: (__pool_host.needs != "" or __pool_behind) and not ansible_check_mode

- name: Prepare the spool that this access point shares
  ansible.builtin.include_role:
    name: larkpool.htcondor.pool_failover
    rolespec_validate: false
  when: __pool_plan.pool_failover.enabled | default(false)

- name: Configure HTCondor
  ansible.builtin.import_tasks: configure.yml
  vars:
    __pool_may_renew: true

- name: Replace a token that the collector refuses
  ansible.builtin.include_tasks: renew.yml
  when: __pool_configured.token_refused is defined
