# drainguard's default policy and its PodDisruptionBudget check, for the comparison with OPA.
# The data is trimmed and indexed beforehand (rivals.py), so that nothing here scans more than one workload.
package system

request := input.request

pod := data.pods[request.namespace][request.name]

node := data.nodes[pod.node]

lost if not node.ready

lost if {
	some taint in node.taints
	taint.key in {"node.kubernetes.io/not-ready", "node.kubernetes.io/unreachable", "node.kubernetes.io/out-of-service"}
}

refusals contains "do-not-evict: pod is annotated drainguard.io/do-not-evict=true" if {
	pod.annotations["drainguard.io/do-not-evict"] == "true"
	object.get(pod.annotations, "drainguard.io/evict", "false") == "false"
	not lost
}

warnings contains "bare-pods: pod has no owner to recreate it" if not pod.owner

rates := [
	["node-rate", pod.node, 120],
	["namespace-rate", request.namespace, 300],
	["cluster-rate", "", 600],
]

refusals contains sprintf("%s: %d of %d evictions in the last 1m", [rule, used, most]) if {
	some [rule, scope, most] in rates
	used := data.counters[rule][scope]
	used >= most
	not lost
}

deployment := data.deployments[request.namespace][data.replicaSets[request.namespace][pod.owner].owner]

refusals contains sprintf("keep-half: %d of %d replicas would be unavailable", [missing, deployment.replicas]) if {
	pod.ready
	available := count([name |
		some name in deployment.pods
		name != request.name
		data.pods[request.namespace][name].ready
	])
	missing := deployment.replicas - available
	missing > max([1, floor(deployment.replicas / 2)])
	not lost
}

budgets := [budget |
	some key, value in pod.labels
	some budget in data.budgets[request.namespace][key][value]
	object.subset(pod.labels, budget.matchLabels)
]

refusals contains "pdb: more than one budget selects the pod" if count(budgets) > 1

refusals contains sprintf("pdb: %s/%s needs %d healthy pods and has %d", arguments) if {
	[budget] := budgets
	pod.phase != "Pending"
	spends(budget)
	budget.disruptionsAllowed == 0
	arguments := [request.namespace, budget.name, budget.desiredHealthy, budget.currentHealthy]
}

spends(_) if pod.ready

spends(budget) if budget.currentHealthy < budget.desiredHealthy

main := {
	"apiVersion": "admission.k8s.io/v1",
	"kind": "AdmissionReview",
	"response": {
		"uid": request.uid,
		"allowed": count(refusals) == 0,
		"status": {"code": 429, "reason": "TooManyRequests", "message": concat("\n", refusals)},
		"warnings": warnings,
	},
}
