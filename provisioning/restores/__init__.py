"""Restores, clones and rehearsals."""
