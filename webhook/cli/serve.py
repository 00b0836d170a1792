"""`drainguard serve`."""


def serve() -> None:
    """Run the webhook and the taint reconciler."""
    raise NotImplementedError
