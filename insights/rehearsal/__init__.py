"""Rehearsals: a version change on a copy, with the application's reads replayed before and after it."""
