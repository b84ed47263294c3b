---
# Jobs run as their owners, who have the shell that condor_ssh_to_job needs.
pool_shared_homes: true
job_network_enabled: true
job_network_datapath: userspace
job_network_wheelhouse: /srv/wheelhouse
job_network_bandwidth: 1000
job_network_ready_namespaces: 2
pool_config:
  NUM_CPUS: 4
  NEGOTIATOR_INTERVAL: 2
  NEGOTIATOR_MIN_INTERVAL: 1
  NEGOTIATOR_CYCLE_DELAY: 1
  SCHEDD_MIN_INTERVAL: 1
  # A starter that can't reach its startd then dies within a test's job.
  STARTER_NOT_RESPONDING_TIMEOUT: 15
  STARTER_FIRST_CHILDALIVE_DELAY: 0
  # condor_ssh_to_job needs these updates.
  STARTER_INITIAL_UPDATE_INTERVAL: 1
  SHADOW_QUEUE_UPDATE_INTERVAL: 2
  TOOL_TIMEOUT_MULTIPLIER: 5
  SCHEDD_SEND_RESCHEDULE: false
