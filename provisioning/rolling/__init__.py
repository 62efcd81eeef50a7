"""Rolling upgrades and restarts, stepdowns, finalizing and changes of TLS. `workflows` has their order."""
