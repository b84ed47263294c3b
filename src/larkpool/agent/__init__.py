"""The node agent: a network namespace, a veth and a pair of OVS queues for each job."""
