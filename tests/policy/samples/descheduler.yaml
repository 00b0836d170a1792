apiVersion: "descheduler/v1alpha2"
kind: "DeschedulerPolicy"
nodeSelector: pool=general
maxNoOfPodsToEvictPerNode: 4
maxNoOfPodsToEvictPerNamespace: 6
maxNoOfPodsToEvictTotal: 20
gracePeriodSeconds: 45
profiles:
  - name: tidy
    pluginConfig:
      - name: DefaultEvictor
        args:
          nodeFit: true
          nodeSelector: "!spot"
          minReplicas: 2
          minPodAge: 10m
          noEvictionPolicy: Mandatory
          priorityThreshold:
            value: 10000
          labelSelector:
            matchLabels:
              movable: "true"
          namespaceLabelSelector:
            matchLabels:
              team: shop
          podProtections:
            defaultDisabled: [PodsWithLocalStorage]
            extraEnabled: [PodsWithPVC]
            config:
              PodsWithPVC:
                protectedStorageClasses:
                  - name: local-nvme
      - name: RemovePodsViolatingNodeTaints
        args:
          includePreferNoSchedule: true
          excludedTaints: [dedicated=batch]
          namespaces:
            exclude: [kube-system]
          labelSelector:
            matchExpressions:
              - {key: tier, operator: Exists}
      - name: RemoveDuplicates
    plugins:
      deschedule:
        enabled: [RemovePodsViolatingNodeTaints]
      balance:
        enabled: [RemoveDuplicates]
