"""The policy: its schema, reading it from text, and translating descheduler's. No I/O."""
