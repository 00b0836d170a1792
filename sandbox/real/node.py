"""A node: a kubelet, containerd and kube-proxy in namespaces of their own, on the machine's kernel."""

import json
import shutil
from collections.abc import Sequence
from pathlib import Path

from sandbox.control_plane.client import Json
from sandbox.control_plane.cluster import Cluster
from sandbox.host.images import output_of
from sandbox.host.processes import Process
from sandbox.host.waiting import wait_for
from sandbox.real import network
from sandbox.real.cgroups import make_group, remove_group
from sandbox.real.supplies import BUSYBOX, Supplies

_INIT = Path(__file__).with_name("node-init.sh")
# Only the child joins the groups, and it takes its cgroup namespace from there.
_JOIN_GROUPS = 'for group in $GROUPS_TO_JOIN; do echo 0 >"$group/cgroup.procs"; done; exec unshare --cgroup bash "$@"'
_NAMESPACES = ("unshare", "--net", "--mount", "--uts", "--ipc", "--pid", "--kill-child")
_CONTAINERD = f"""
version = 2
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "{BUSYBOX}"
# These two would load a profile into the kernel, and need CAP_SYS_RESOURCE.
disable_apparmor = true
restrict_oom_score_adj = true
cni = {{bin_dir = "/usr/lib/cni", conf_dir = "/etc/node/cni"}}
"""
_KUBELET = {
    "apiVersion": "kubelet.config.k8s.io/v1beta1",
    "kind": "KubeletConfiguration",
    "cgroupDriver": "cgroupfs",
    "containerRuntimeEndpoint": "unix:///run/containerd/containerd.sock",
    "oomScoreAdj": 0,
    "failSwapOn": False,
    # The disk is the machine's, and how full that is has nothing to do with the run.
    "localStorageCapacityIsolation": False,
    "evictionHard": {"memory.available": "1Mi"},
    "imageGCHighThresholdPercent": 100,
    "authentication": {"anonymous": {"enabled": False}, "x509": {"clientCAFile": "/etc/node/ca.crt"}},
}
_KUBE_PROXY = {
    "apiVersion": "kubeproxy.config.k8s.io/v1alpha1",
    "kind": "KubeProxyConfiguration",
    "clientConnection": {"kubeconfig": "/etc/node/kubeconfig"},
    "clusterCIDR": network.POD_RANGE,
    "oomScoreAdj": 0,
    "conntrack": {"maxPerCore": 0},
}


class Node:
    def __init__(self, cluster: Cluster, number: int, supplies: Supplies, groups: Sequence[Path]) -> None:
        self.name = f"node-{number}"
        self._cluster, self._number, self._supplies, self._parents = cluster, number, supplies, groups
        self._state = cluster.directory / self.name
        self._write_configuration(self._state / "config")
        # Layers never change, so the nodes can share them. Each needs its own databases.
        output_of("cp", "--archive", "--link", supplies.image_store, self._state / "containerd")
        for database in self._state.glob("containerd/*/*.db"):
            content = database.read_bytes()
            database.unlink()
            database.write_bytes(content)

    def start(self) -> None:
        """Without waiting."""
        supplies, groups = self._supplies, [make_group(parent, self.name) for parent in self._parents]
        folders = supplies.system, self._state, supplies.programs
        arguments = [_INIT, self.name, *folders, network.address_of(self._number), network.GATEWAY]
        environment = {"PATH": "/usr/sbin:/usr/bin:/sbin:/bin", "GROUPS_TO_JOIN": " ".join(map(str, groups))}
        command = [*_NAMESPACES, "bash", "-ec", _JOIN_GROUPS, "-", *map(str, arguments)]
        self._process = process = Process(command, self._state, environment)
        ours = Path("/proc/self/ns/net").stat().st_ino
        wait_for(lambda: Path(f"/proc/{process.pid}/ns/net").stat().st_ino != ours, f"{self.name}'s own network")
        network.plug_in(self._number, process.pid)

    def wait_ready(self) -> None:
        def ready() -> bool:
            self._process.require_running()
            node = self._cluster.find("Node", self.name)
            assert node, self._process.stderr[-3000:]
            conditions = {each["type"]: each for each in node["status"].get("conditions", ())}
            assert conditions["Ready"]["status"] == "True", conditions["Ready"]
            return not node["spec"].get("taints")

        wait_for(ready, f"{self.name} to be Ready", 300)

    def kill(self) -> None:
        """As a loss of power does: the cable goes first, so that no connection is closed."""
        network.unplug(self._number)
        self._process.kill()
        for parent in self._parents:
            remove_group(parent / self.name)

    def _write_configuration(self, folder: Path) -> None:
        (folder / "cni").mkdir(parents=True)
        shutil.copy(self._cluster.ca_file, folder)
        kubeconfig = self._cluster.kubeconfig().read_text().replace(str(self._cluster.directory), "/etc/node")
        addresses = {"type": "host-local", "subnet": network.pod_range_of(self._number), "dataDir": "/run/cni"}
        bridge: Json = {"type": "bridge", "isDefaultGateway": True, "hairpinMode": True, "ipam": addresses}
        files = {
            "kubeconfig": kubeconfig,
            "containerd.toml": _CONTAINERD,
            "kubelet.json": json.dumps(_KUBELET),
            "kube-proxy.json": json.dumps(_KUBE_PROXY),
            "cni/pods.conflist": json.dumps({"cniVersion": "1.0.0", "name": "pods", "plugins": [bridge]}),
        }
        for name, text in files.items():
            (folder / name).write_text(text)
