---
# The only setting that a pool needs.
pool_name: demo.example.org

# Any HTCondor knob. These make room for many small jobs, and start them within seconds.
pool_config:
  NUM_CPUS: 8
  NEGOTIATOR_INTERVAL: 10
  NEGOTIATOR_CYCLE_DELAY: 2
