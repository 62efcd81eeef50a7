"""Taking, testing, keeping and downloading backups, and capturing the oplog.

- A step starts a job and polls its progress, so a killed worker costs a backup nothing. A killed job is
  started again, and its host removes the files and scratch server of any whose operation has ended.
- A backup opens the member's files before it reads any, and fixes their sizes, so a drop or a growing file
  does not affect it. It cuts the journal at a record's end. It is kept only if WiredTiger.turtle, which every
  checkpoint replaces, is the same file at the end.
- Each megabyte of a file is compressed by itself before restic, whose own compression is far slower.
  Unchanged data so gives the same bytes.
- Each member has a repository of its own, so a prune locks only that one. A new one is a copy of an empty
  template in the home.
- The steps that take a backup also run inside a roll and a delete. So no operation waits for a second one in
  its own queue, and none can deadlock. A clone or rehearsal waits for a backup in another queue, which waits
  for nothing.
- One capturer serves a host. It stores a slice of the oplog and leaves a receipt, which the worker enters
  into SQL. Each slice begins with the entry that follows the last one's end. One that cannot starts a new
  chain, and a replay never leaves its chain.
- A cluster's backup is a row without files, and a hidden row with a `part` for each set. Beside each part's
  copy, a second job stores its oplog, until the last copy has ended and a no-op on every primary has fixed
  the cluster time.
"""
