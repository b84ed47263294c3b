---
- name: Converge only the firewall
  hosts: central_managers:access_points:execute_points
  gather_facts: false
  tasks:
    - name: Set up or remove the firewall
      ansible.builtin.include_role:
        name: larkpool.htcondor.host_firewall
        tasks_from: "{{ 'main' if host_firewall_enabled | bool else 'remove' }}"
        rolespec_validate: false
