"""The audit log: its records, writing them, reading them back and reviewing them."""
