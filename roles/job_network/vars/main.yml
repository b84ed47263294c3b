---
__job_network_plan: "{{ lookup('larkpool.htcondor.plan').job_network }}"
