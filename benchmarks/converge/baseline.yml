---
- name: Run a small role of the usual kind
  hosts: all
  become: true
  roles: [baseline]
