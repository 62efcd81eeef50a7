"""One process on each host, which keeps customers from taking its members down. See docs/plans.md."""
