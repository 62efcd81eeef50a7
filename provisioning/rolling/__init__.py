"""Rolling upgrades and restarts, stepdowns, finalizing and TLS changes: "rolls". Start at `workflows`.

- The steps that a customer is shown beforehand are found by playing `next_move` on a healthy copy of the
  observation.
- A cluster's observation holds one for each part. The decision goes through them in order, and a move looks
  only at its own part.
- A roll pauses or ends only between moves, so no member is left half restarted.
- A member's spec is stored before it is stopped, so whoever starts it next, the roll or an automatic restart,
  reads that row.
- The name of a member's configuration file carries a digest of its spec, so a process itself says whether it
  has been restarted.
- Just before the signal, under the member's file lock, the worker checks its lease and that the process is
  the one that it observed. It freezes a secondary first, so that it cannot have become primary.
- Loans are released on every ending and at a pause. If the set has no primary then, the host releases them
  later. Freezes run out by themselves after 20 s.
"""
