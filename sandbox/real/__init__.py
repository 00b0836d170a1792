"""`make real`: the chart on nodes with a real kubelet, containerd and kube-proxy, under traffic."""
