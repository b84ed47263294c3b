---
ansible:
  playbooks:
    converge: converge.yml
