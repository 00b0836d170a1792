"""Plays drains through `decide` in virtual time. No I/O."""
