"""Wires and supervises the parts of `serve`."""
