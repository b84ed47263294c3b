---
- name: Ask for a new token
  larkpool.htcondor.pool_host:
    renew_token: true
  register: __pool_host

- name: Get it from a central manager
  ansible.builtin.import_tasks: credentials.yml

- name: Configure HTCondor with it
  ansible.builtin.import_tasks: configure.yml
  vars:
    __pool_may_renew: false
