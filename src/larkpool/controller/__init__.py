"""The OpenFlow controller: it hears of jobs and transfers from their hosts, and puts their traffic in queues."""
