"""One file a command: arguments and rendering. Heavy imports wait until a command runs."""
