"""`doctor`, `explain` and `bypass` against a real API server, scheduler and disruption controller."""

import shlex
from base64 import b64encode
from datetime import UTC, datetime, timedelta

from certs.issue import issue_ca
from certs.pair import to_pem
from sandbox import objects
from tests.support.dumps import run, run_live
from tests.support.evictions import bare_pods, bound_to, wait_verdict
from tests.support.policies import rate, rules

REGISTRATION = ("ValidatingWebhookConfiguration", "drainguard")


def problems(result):
    return {each["problem"]: each for each in result.json["findings"]}


def test_doctor_repeats_what_kubernetes_says_and_its_remedy_works(cluster, namespace, guard):
    cluster.add_nodes("n1", "n2")
    only_n1 = {"kubernetes.io/hostname": "n1"}
    first, second = cluster.deploy(objects.deployment("web", namespace, replicas=2, node_selector=only_n1))
    (kept,) = bare_pods(cluster, namespace, 1, metadata={"finalizers": ["example.com/backup"]})
    # A budget by maxUnavailable needs its pods' owner to have a scale, which a Job has not.
    job = cluster.create(objects.job("batch", namespace, node_selector=only_n1))
    (batch,) = cluster.wait_for(
        lambda: [pod for pod in cluster.pods_of(job) if pod["status"]["phase"] == "Running"], "the Job's pod"
    )
    cluster.create(objects.pdb("batch", namespace, max_unavailable=1))
    running = guard(rules({"name": "one", "unavailable": {"max": 1}}))
    viewer = bound_to(cluster, "viewer")
    healthy = viewer("doctor", "-o", "json")
    assert (healthy.status, healthy.json["findings"], healthy.json["unknowns"]) == (0, [], [])

    cluster.cordon("n1")
    wait_verdict(cluster, batch, 429, "SyncFailed")
    assert (cluster.evict(first).code, cluster.evict(kept).code) == (201, 201)
    wait_verdict(cluster, second, 429, "cannot be scheduled: 0/2 nodes are available")
    later = (datetime.now(UTC) + timedelta(minutes=2)).isoformat()

    def diagnosed():
        found = problems(viewer("doctor", "--at", later, "-o", "json"))
        assert found.keys() == {"pdbAwaitsEnd", "stuckTerminating", "unschedulable"}
        assert found["stuckTerminating"]["name"] == "p0"
        return found

    found = cluster.wait_for(diagnosed, "all three problems")
    assert [each["pod"] for each in found["unschedulable"]["blocks"]] == [second["metadata"]["name"]]
    assert "1 node(s) were unschedulable" in found["unschedulable"]["message"]
    assert "does not implement the scale subresource" in found["pdbAwaitsEnd"]["message"]
    command = shlex.split(found["stuckTerminating"]["remedy"].partition("kubectl")[2])
    assert cluster.kubectl(*command).returncode == 0
    cluster.wait_gone(kept)

    operator = bound_to(cluster, "operator")
    look = "bypass", "-l", "kubernetes.io/hostname=n1", "--rule", "one", "--dry-run"
    assert "Not certain: more may be at risk: you may not list Pod" in operator(*look).out
    assert f"a drain would leave Deployment/web in {namespace} with no Ready pod" in viewer(*look).out
    still_held = viewer("bypass", "n1", "--rule", "freeze", "--dry-run").out
    assert ("At risk" in still_held, "Nothing was changed" in still_held) == (False, True)
    assert "did you mean one?" in operator("bypass", "n1", "--rule", "ones", "--for", "1h", "--reason", "x").err
    assert not cluster.get("Node", "n1")["metadata"].get("annotations")
    for rule in ("one", "freeze"):
        words = ("-l", "kubernetes.io/hostname", "--rule", rule, "--for", "1h", "--reason", "CVE")
        assert operator("bypass", *words).out.count(f"is bypassed for {rule} until") == 2
    wait_verdict(cluster, second, 201)
    assert list(cluster.get("Node", "n1")["metadata"]["annotations"]) == ["drainguard.io/bypass-rules"]
    assert running.wait_records(2, event="bypass", rule="one", reason="CVE")
    assert operator("bypass", "n1", "--rule", "one", "--clear").out == "node/n1 is not bypassed for one.\n"
    wait_verdict(cluster, second, 429, "one:")
    assert operator("bypass", "n1", "n2", "--clear").status == 0
    assert not cluster.get("Node", "n1")["metadata"].get("annotations")


def test_a_guard_that_cannot_be_called_and_a_policy_that_cannot_be_read(cluster, namespace, guard):
    (pod,) = bare_pods(cluster, namespace, 1)
    running = guard(rules(rate(5)))
    explain = ("explain", "pod/p0", "-n", namespace)

    def wait_problem(name):
        def found():
            return problems(run_live(cluster, "doctor", "-o", "json", user="operator")).get(name)

        return cluster.wait_for(found, name)["message"]

    assert run_live(cluster, "doctor", user="operator").out == "No problem found. Departing nodes: none.\n"
    assert run_live(cluster, *explain, user="operator").status == 0

    cluster.create(objects.manifest("ServiceAccount", "dev", namespace, {}, {}))
    binding = f"create rolebinding pods --role=pods --serviceaccount={namespace}:dev"
    for words in ("create role pods --verb=get,list --resource=pods", binding):
        assert cluster.kubectl("-n", namespace, *words.split()).returncode == 0
    kubeconfig = cluster.plane.write_kubeconfig("dev", {"token": cluster.service_account_token("dev", namespace)})
    shown = cluster.wait_for(lambda: run(*explain, "--kubeconfig", kubeconfig).out, "the rights to take effect")
    assert "under the default policy, not the guard's: unknown" in shown
    assert "Not certain: you may not read drainguard/drainguard-policy" in shown
    assert "Not certain: whether the guard is up is not known" in shown
    assert "drainguard-policy" in run(*explain, "-ojson", "--kubeconfig", kubeconfig).json["unknowns"][0]

    # With no right to the registration, the replica cannot put its caBundle back.
    role = cluster.get("ClusterRole", "drainguard")
    others = [rule for rule in role["rules"] if "validatingwebhookconfigurations" not in rule["resources"]]
    cluster.patch(role, rules=others)
    stranger = b64encode(to_pem(issue_ca(timedelta(days=1), datetime.now(UTC)).certificate)).decode()

    def distrusted():
        (webhook,) = cluster.get(*REGISTRATION)["webhooks"]
        cluster.patch(*REGISTRATION, webhooks=[objects.merged(webhook, {"clientConfig": {"caBundle": stranger}})])
        return cluster.evict(pod, dry_run=True).code == 500

    cluster.wait_for(distrusted, "the API server to distrust the guard")
    assert "x509: certificate signed by unknown authority" in wait_problem("wrongCaBundle")

    running.replica.kill()
    assert "connection refused" in wait_problem("guardDown")
    down = run_live(cluster, *explain, "-o", "json", user="operator")
    assert (down.status, down.json["verdict"], cluster.evict(pod).code) == (1, "reject", 500)
    assert "guardDown" in run_live(cluster, "status", "-o", "json", user="operator").out
    assert run_live(cluster, "plan", "n1", user="operator").status == 1
    assert run_live(cluster, *explain, user="break-glass").status == 0
    cluster.patch("Lease", "drainguard", "drainguard", spec={"renewTime": "2020-01-01T00:00:00.000000Z"})
    assert run_live(cluster, *explain, "-o", "json").json["verdict"] == "reject", "a viewer has only the Lease to go by"

    cluster.delete(*REGISTRATION)
    assert "evictions pass with no limit" in wait_problem("notRegistered")
    told, explained = run_live(cluster, "doctor", user="operator"), run_live(cluster, *explain, user="operator")
    assert (told.out + told.err).count("evictions pass with no limit") == 1
    assert "there is no ValidatingWebhookConfiguration" in explained.err
