# No tenant takes all the churn, and a tenant's annotation delays the platform's drains by four hours at most.
apiVersion: drainguard.io/v1alpha1
kind: DrainGuardPolicy
exempt:
  - groups: [platform-on-call]
rules:
  - name: tenant-pace
    match: {namespaceSelector: example.com/tenant}
    rate: {per: Namespace, max: 20, window: 1m}
  - name: tenant-hold
    match: {namespaceSelector: example.com/tenant}
    maxHold: 4h
    protect:
      annotations: {drainguard.io/do-not-evict: "true"}
  - name: gold-tier
    match: {namespaceSelector: example.com/tier=gold}
    maxHold: 1h
    unavailable: {max: 1}
  - name: cluster-pace
    rate: {per: Cluster, max: 300, window: 1m}
taints:
  except:
    - namespaces: [kube-*]
