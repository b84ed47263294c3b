---
# What is special about the lab. In a copy of this inventory for real hosts, delete this file.

# SSH starts inside the lab's network. With no lab up, it stops at this missing file.
ansible_ssh_args: -F /var/lib/larkpool-lab/{{ lookup('env', 'LARKPOOL_LAB') or 'default' }}/ssh_config
ansible_python_interpreter: /usr/bin/python3

# Containers can't load the kernel's datapath, and the lab's hosts reach no package index.
job_network_datapath: userspace
job_network_wheelhouse: /srv/wheelhouse

# Mbit/s that jobs can reserve on each execute point. Left out, it follows from the uplink's speed.
job_network_bandwidth: 1000

# Any HTCondor knob. These make room for many small jobs, and start them within seconds.
pool_config:
  NUM_CPUS: 8
  NEGOTIATOR_INTERVAL: 2
  NEGOTIATOR_MIN_INTERVAL: 1
  NEGOTIATOR_CYCLE_DELAY: 1
  SCHEDD_MIN_INTERVAL: 1
  # The negotiator comes often enough unasked, and two daemons that call each other at once stall for 20 s.
  SCHEDD_SEND_RESCHEDULE: false
  TOOL_TIMEOUT_MULTIPLIER: 5
