"""Rolling upgrades and restarts, stepdowns, finalizing and TLS changes: "rolls". Start at `workflows`."""
