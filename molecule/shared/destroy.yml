---
- name: Destroy the lab
  hosts: localhost
  gather_facts: false
  tasks:
    - name: Remove all that the lab made
      ansible.builtin.command: larkpool lab down
      changed_when: true
