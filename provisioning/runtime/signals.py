"""Moments that an app above this one can act on. They are sent robustly: a receiver's error stops nothing."""

from django.dispatch import Signal

# With `operation`: a roll is about to restart its first member, which resets that member's counters.
roll_begins = Signal()
# With `member` and `last_error`, for as long as it is down: it has ended by itself, with a fatal log line.
member_crashed = Signal()
# With `database`, before its files are copied. A receiver may return a reason for the backup to wait.
backup_begins = Signal()
