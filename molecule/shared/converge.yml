---
- name: Converge the site
  ansible.builtin.import_playbook: larkpool.htcondor.site
