"""Changing a database's plan.

- It stores the size, resizes member by member, and only then changes what is charged.
"""
