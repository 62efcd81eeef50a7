"""Taking backups, keeping them, and bringing data back from them."""
