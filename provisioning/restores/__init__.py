"""Restores and clones. `workflows` has their order.

- A restore is a create whose members' folders are filled first. On a scratch standalone, it runs the server's
  crash recovery, appends the captured oplog and recovers again (once for each version that wrote a stretch),
  validates, and replaces the users and the set's configuration. Every member gets a copy of those files, so
  none has to sync.
- A cluster's parts keep their oplog and their `config` database, since prepared transactions and unfinished
  moves are recovered from those. Only the addresses in config.shards, shardIdentity and the set's
  configuration are rewritten.
"""
