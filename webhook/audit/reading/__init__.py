"""From log files to typed entries, each once, with an account of whatever was skipped."""
