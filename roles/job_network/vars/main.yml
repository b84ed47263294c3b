---
__job_network: "{{ lookup('larkpool.htcondor.plan').job_network }}"
