"""The one path of an eviction (look up, decide, reserve, record), and what follows it."""
