"""A database's users, their passwords and connection strings.

- A change to the users is no operation. It is stored, tried at once, and finished by a pass each minute.
"""
