"""The fault run: parallel drains through three replicas while things break, judged from etcd's history."""
