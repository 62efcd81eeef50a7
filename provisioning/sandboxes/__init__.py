"""Shared deployments, as operators see and recover them."""
