---
# Outside collections that Larkpool needs. It uses only ansible.builtin.
collections: []
