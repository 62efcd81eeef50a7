"""Copies databases from one deployment to another, and then follows their changes. It uses no ORM."""
