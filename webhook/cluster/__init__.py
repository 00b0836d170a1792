"""All talk with the Kubernetes API: client, watch caches, compare-and-swap, lease and Events."""
