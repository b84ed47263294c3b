---
- name: Stop the switch keeper
  larkpool.htcondor.sdn_switch:
    state: absent

- name: Remove the switch keeper
  larkpool.htcondor.daemon_env:
    daemon: switch
    state: absent

- name: Forget the feature
  ansible.builtin.file:
    path: /etc/larkpool/features/sdn_switch
    state: absent
