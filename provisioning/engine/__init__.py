"""Runs operations step by step, so that a worker can die at any line.

- A worker takes an operation with one conditional UPDATE, which sets a lease token and books the retry 15 s
  ahead. It renews the lease as it works, and every write is conditional on the token.
- Every step has a deadline, and says what follows from missing it. Time in which no worker looked does not
  count towards it.
- A step waits out trouble outside Changeover (`errors`). After a bug it is tried for about a minute from its
  stored state, and then counts as overdue. If its deadline handler fails too, or the step is unknown, the
  workflow's `if_stranded` ends the operation.
- A worker runs steps back to back and sleeps short waits in place, so Redis adds no delay between them. After
  a minute it hands the operation back to the queue.
- Operations hold at most 16 of the worker's threads, and each periodic task its limit, so the sweeper and
  automatic restarts always find one. While operations wait for a thread, a step that has waited 15 s (the
  wait for drivers, plus 4 s) gives up its thread between polls.
- A step that touches a process or a disk names its host's queue. While that host is silent, the operation
  waits and says so.
- Partial unique indexes allow a deployment one running or paused operation (others queue, and a delete goes
  first), and one unfinished version change. Work on stored backups has a second queue, and so has each
  sandbox.
- An operation with a second deployment queues on both. It starts under a lock on their rows, since no unique
  index spans the two.
- `Operation.memory` is a stack of plans (`memory`), stored with each outcome. Nothing reads a finished
  operation's.
"""
