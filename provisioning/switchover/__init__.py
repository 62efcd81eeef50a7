"""Puts another deployment's data in a database's place, at its addresses and with its users."""
