"""Creating and deleting databases."""
