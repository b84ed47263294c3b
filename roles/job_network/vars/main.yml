---
__job_network_plan: "{{ lookup('larkpool.htcondor.plan').job_network }}"
__job_network_policy: "{{ lookup('larkpool.htcondor.plan').network_policy }}"
