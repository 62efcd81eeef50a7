"""Taking, testing, keeping and downloading backups, and capturing the oplog."""
