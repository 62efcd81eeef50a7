"""Server options that customers choose.

- Those that can be set live are no part of a spec's digest, so setting one makes no member look stale.
"""
