"""Publishes the records behind `mongodb+srv://` connection strings."""
