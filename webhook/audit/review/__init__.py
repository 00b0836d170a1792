"""From log entries, in any order, to what happened: attempts on pods, drains, and the views of them."""
