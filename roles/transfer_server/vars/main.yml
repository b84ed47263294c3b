---
__transfer_server_plan: "{{ lookup('larkpool.htcondor.plan').transfer_server | default({}) }}"
