"""Importing the data behind a connection string into a new database."""
