"""`nodeFit`: whether the scheduler would find the pod's replacement another node."""

from webhook.rules.node_fit.search import check

__all__ = ["check"]
