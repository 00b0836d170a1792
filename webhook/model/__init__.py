"""Slim, immutable views of cluster objects, and the values that a decision is made of. No I/O."""
