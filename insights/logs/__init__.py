"""Reads members' logs.

- Once a minute each host reads its members' new lines for connection churn, and rotates their logs.
- A web process asks another host's queue for a log, one bounded page at a time.
"""
