"""The watchdog, which keeps members and sandboxes within their limits.

- It is one detached job per host. It reads /proc, and asks a server only when its memory, its files or, on a
  shared server, its CPU time gives a reason.
- It ends operations and narrows roles, and reports through a file. The worker turns that into events, and
  alone widens a role again, from a fresh measurement. So a stopped control plane lifts no restriction.
- MongoDB has no limit on collections, and an insert creates a missing one. So a role at that limit may insert
  only into the collections that exist.
- MongoDB cannot close a client's connection, so the watchdog shuts down the server's socket.
"""
