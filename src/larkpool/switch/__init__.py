"""The switch keeper: it builds the bridge and queues on a WAN link, and keeps them forwarding with no controller."""
