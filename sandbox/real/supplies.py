"""What the nodes are made of. It is fetched and built before the run, which has no network, and kept under .tools/."""

import hashlib
import tempfile
from pathlib import Path
from typing import NamedTuple

from sandbox.host.images import Buildah, debian_root, output_of
from sandbox.host.released import RELEASED_COMMIT, released_source
from sandbox.host.scratch import scratch_directory
from sandbox.host.tools import CHECKOUT, TOOLS, install, install_node

GUARD, NEW_TAG = "localhost/drainguard", "checkout"
BUSYBOX = "localhost/busybox:static"
_NODE_PACKAGES = ("containerd", "runc", "containernetworking-plugins", "iptables", "iproute2", "conntrack", "procps")
_IMPORT = """
mount -t tmpfs tmpfs "$1/run"; mount -t proc proc "$1/proc"; mount --bind "$2" "$1/mnt"
echo 'version = 2' >"$1/run/config.toml"
chroot "$1" containerd --config /run/config.toml --root /mnt &
chroot "$1" ctr --namespace k8s.io images import - <"$3"
"""
_IN_THE_IMAGE = ("Dockerfile", "pyproject.toml", "requirements.txt", "certs/**/*.*", "webhook/**/*.*")


class Supplies(NamedTuple):
    # A node's root file system, its kubelet and kube-proxy, and the images: as archives, and as containerd keeps them.
    system: Path
    programs: Path
    images: Path
    image_store: Path

    def archive_of(self, tag: str) -> Path:
        """The guard's image."""
        return self.images / f"{_digest_of_checkout() if tag == NEW_TAG else tag}.tar"


def gather() -> Supplies:
    install()
    system = debian_root("node", (*_NODE_PACKAGES, "busybox-static"))
    supplies = Supplies(system, install_node() / "bin", TOOLS / "node-images", TOOLS / "node-image-store")
    supplies.images.mkdir(exist_ok=True)
    supplies.image_store.mkdir(exist_ok=True)
    sources = {NEW_TAG: CHECKOUT, RELEASED_COMMIT: released_source()}
    busybox = supplies.images / "busybox.tar"
    for outdated in set(supplies.images.iterdir()) - {busybox, *map(supplies.archive_of, sources)}:
        outdated.unlink()
    with scratch_directory(Path(tempfile.gettempdir())) as store:
        buildah = Buildah(store, driver="overlay")
        if not busybox.exists():
            _build_busybox(buildah, system)
            _export(buildah, BUSYBOX, busybox)
        missing = [tag for tag in sources if not supplies.archive_of(tag).exists()]
        base = buildah.assemble_base() if missing else ""
        for tag in missing:
            print(f"Building {GUARD}:{tag}", flush=True)
            buildah.build(sources[tag], base, f"{GUARD}:{tag}")
            _export(buildah, f"{GUARD}:{tag}", supplies.archive_of(tag))
    for archive in supplies.images.iterdir():
        _import(archive, supplies)
    return supplies


def _import(archive: Path, supplies: Supplies) -> None:
    receipt = supplies.image_store / f"{archive.stem}.imported"
    if not receipt.exists() or receipt.stat().st_mtime < archive.stat().st_mtime:
        namespaces = "unshare", "--mount", "--net", "--pid", "--kill-child"
        output_of(*namespaces, "sh", "-ec", _IMPORT, "-", supplies.system, supplies.image_store, archive)
        receipt.touch()


def _build_busybox(buildah: Buildah, system: Path) -> None:
    """Every workload, and the pause container too."""
    container = buildah("from", "scratch")
    buildah("copy", container, str(system / "bin/busybox"), "/bin/busybox")
    buildah("config", '--cmd=["/bin/busybox", "sleep", "2147483647"]', container)
    buildah("commit", "--quiet", "--rm", container, BUSYBOX)


def _export(buildah: Buildah, image: str, archive: Path) -> None:
    partial = archive.with_suffix(".partial")
    buildah("push", "--quiet", image, f"docker-archive:{partial}:{image}")
    partial.rename(archive)


def _digest_of_checkout() -> str:
    digest = hashlib.sha256()
    for path in sorted(path for pattern in _IN_THE_IMAGE for path in CHECKOUT.glob(pattern) if path.suffix != ".pyc"):
        digest.update(bytes(path.relative_to(CHECKOUT)) + path.read_bytes())
    return digest.hexdigest()[:12]
