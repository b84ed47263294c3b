---
- name: Stop the controller
  larkpool.htcondor.sdn_controller:
    state: absent

- name: Remove the controller
  larkpool.htcondor.daemon_env:
    daemon: controller
    state: absent

- name: Forget the feature
  ansible.builtin.file:
    path: /etc/larkpool/features/sdn_controller
    state: absent
