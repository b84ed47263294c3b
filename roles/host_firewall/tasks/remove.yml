---
- name: Remove Larkpool's firewall rules
  larkpool.htcondor.host_firewall:
    state: absent
