apiVersion: drainguard.io/v1alpha1
kind: DrainGuardPolicy
mode: Enforce
rules:
  - name: do-not-evict
    maxHold: 24h
    protect:
      annotations: {drainguard.io/do-not-evict: "true"}
      overrides: [drainguard.io/evict]
  - name: bare-pods
    action: Warn
    protect:
      pods: [BarePods]
  - name: node-pace
    rate: {per: Node, max: 120, window: 1m}
  - name: namespace-pace
    rate: {per: Namespace, max: 300, window: 1m}
  - name: cluster-pace
    rate: {per: Cluster, max: 600, window: 1m}
  - name: reconciler-pace
    match: {users: ["drainguard:reconciler"]}
    rate: {per: Cluster, max: 30, window: 1m}
  - name: availability
    maxHold: 90s
    unavailable: {max: 50%}
