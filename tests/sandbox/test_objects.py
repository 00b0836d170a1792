from sandbox.objects import IGNORE, deployment, node, pod


def test_given_metadata_adds_to_what_a_builder_sets():
    built_in = {"kubernetes.io/hostname": "n1", "kubernetes.io/os": "linux"}
    assert node("n1")["metadata"]["labels"] == built_in
    assert node("n1", labels={"pool": "a"})["metadata"]["labels"] == built_in | {"pool": "a"}
    assert pod("p", ignored=True)["metadata"]["annotations"] == {IGNORE: "true"}
    assert pod("p", ignored=True, annotations={"a": "b"})["metadata"]["annotations"] == {IGNORE: "true", "a": "b"}


def test_an_owner_by_name_is_the_one_that_its_builder_makes():
    assert pod("p", "shop", owner="Deployment/web") == pod("p", "shop", owner=deployment("web", "shop"))


def test_none_removes_a_key():
    assert pod("p", node="n1", status={"conditions": None}, started=None)["status"] == {"phase": "Running"}
