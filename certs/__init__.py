"""Certificates and the steps of a rotation. No I/O, and nothing from `webhook`."""
