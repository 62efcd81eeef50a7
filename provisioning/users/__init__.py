"""A database's users, their passwords and connection strings."""
