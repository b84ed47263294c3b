---
# The only setting that a pool needs.
pool_name: demo.example.org
