"""Finds pods that violate a taint, asks the guard, and evicts."""
