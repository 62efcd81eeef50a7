"""Puts another deployment's data in a database's place, at its addresses and with its users.

- The stand-in gets the set's users, signing keys, name, addresses and term. A detached job on each host then
  swaps the data folders, the old primary's host last.
- The new configuration's version passes the old set's only after a majority write, since the new set cannot
  check signed cluster times before then.
- When no write may be lost, a job first locks the old primary, applies the last changes and seals the old
  set. A guard process unlocks the primary if that job dies. If its whole host is lost, the primary's host
  restarts the primary.
- A seal is broken if the old set elects again. A minority of swapped members then gets its old files back.
- Once the new set may have served after a seal, the old files are never put back.
"""
