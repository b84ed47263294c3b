---
# The tests converge each host themselves, from an installed copy and not from the checkout.
scenario:
  test_sequence: [destroy, create, verify, destroy]
