"""drainguard. These modules are internal: the command line, the policy and the stored formats are the interface."""
