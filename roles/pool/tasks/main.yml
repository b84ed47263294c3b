---
- name: Install HTCondor and its keys
  larkpool.htcondor.pool_host:
  register: __pool_host

- name: Get what the host lacks from a central manager
  ansible.builtin.include_tasks: credentials.yml
  when: __pool_host.needs != "" and not ansible_check_mode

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
