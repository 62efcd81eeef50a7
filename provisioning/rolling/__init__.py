"""Rolling upgrades and restarts, stepdowns and finalizing."""
