"""A new database with the data behind a connection string."""
