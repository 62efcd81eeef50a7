"""Version changes of many deployments, in waves.

- A tick is one transaction with no network call, under a lock that all campaigns share. Ticks come every 2 s
  while changes run, and a round each minute makes up for lost messages. Two threads of the alerts worker send
  notices.
"""
