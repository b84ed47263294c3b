---
- name: Create the lab
  hosts: localhost
  gather_facts: false
  tasks:
    - name: Start the inventory's hosts
      ansible.builtin.command:
        argv: [larkpool, lab, up, --no-converge, "{{ lookup('env', 'MOLECULE_SCENARIO_DIRECTORY') }}/inventory"]
      changed_when: true
