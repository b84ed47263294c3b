---
- name: Let a host without DNS look up its own name
  larkpool.htcondor.own_name:
  when: "'no_dns' in lookup('larkpool.htcondor.plan')"

- name: Set up the host's firewall
  ansible.builtin.include_role:
    name: larkpool.htcondor.host_firewall
    rolespec_validate: false
  when: "'host_firewall' in lookup('larkpool.htcondor.plan')"

- name: Set up the WAN's services
  ansible.builtin.include_tasks: wan.yml
  when: group_names | intersect(['sdn_controllers', 'sdn_switches', 'transfer_servers']) != []

# Before HTCondor's configuration names the shim.
- name: Set up job networking
  ansible.builtin.include_role:
    name: larkpool.htcondor.job_network
    rolespec_validate: false
  when: "'job_network' in lookup('larkpool.htcondor.plan')"
