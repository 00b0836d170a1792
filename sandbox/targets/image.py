"""`python -m sandbox.targets.image` builds the Dockerfile with buildah, and has the image guard a drain on the sandbox.

It needs neither a container engine nor an image registry: the base is assembled from Debian's packages, unless
`--base` names one to pull.
"""

import argparse
import json
import os
import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path
from urllib.parse import urlsplit

from sandbox.control_plane.client import Json
from sandbox.control_plane.cluster import Cluster
from sandbox.host.images import Buildah
from sandbox.host.scratch import scratch_directory
from sandbox.host.tools import CHECKOUT, ToolError
from sandbox.installed.release import Release

# Behind /var/run, a link that buildah's chroot would follow out of the image when it mounts a volume.
_CREDENTIALS = "/run/secrets/kubernetes.io/serviceaccount"
# A killed buildah leaves its container running; the end of a PID namespace does not.
_OWN_PROCESSES = ("unshare", "--pid", "--mount-proc", "--kill-child")
_IMAGE = "localhost/drainguard:check"


class ImageError(Exception):
    """The image could not be built, or is not as it should be."""


def check_image(buildah: Buildah) -> None:
    config: Json = json.loads(buildah("inspect", "--type=image", _IMAGE))["OCIv1"]["config"]
    container = buildah("from", "--pull-never", _IMAGE)
    run = ["run", "--isolation=chroot"]
    user = int(buildah(*run, container, "--", "id", "-u"))
    if user == 0 or config["User"].partition(":")[0] != str(user):
        raise ImageError(f"the image must name a numeric user other than root; it has {config['User']!r}")
    print(f"ok: runs as user {user}", flush=True)
    if "serve" not in buildah(*run, container, "--", *config["Entrypoint"], "--help"):
        raise ImageError("--help does not list the serve command")
    print("ok: --help", flush=True)

    with Cluster() as cluster, ExitStack() as cleanup:
        release = Release(cluster, cleanup)
        release.apply()
        credentials = {"token": release.token(), "ca.crt": cluster.ca_file.read_text(), "namespace": release.namespace}
        mounts = release.mounts() | {_CREDENTIALS: release.write_volume("credentials", credentials)}
        mounts["/tmp"].chmod(0o1777)
        api = urlsplit(cluster.url)
        run += [f"--env=KUBERNETES_SERVICE_HOST={api.hostname}", f"--env=KUBERNETES_SERVICE_PORT={api.port}"]
        run += [f"--volume={source}:{path}:{'rw' if path == '/tmp' else 'ro'}" for path, source in mounts.items()]
        command = [*buildah.command, *run, container, "--", *config["Entrypoint"], *release.arguments()]
        release.check_guards_a_drain(release.start([*_OWN_PROCESSES, *command], cluster.plane.environment))
    print("ok: guards a drain, with the Deployment's arguments and in-cluster credentials", flush=True)

    # buildah cannot make the root read-only, so look for what a read-only root would have refused.
    if written := [path for path in Path(buildah("mount", container)).rglob("*") if path.lstat().st_uid == user]:
        raise ImageError(f"the guard wrote outside its volumes: {', '.join(map(str, written))}")
    print("ok: wrote nothing outside /tmp")


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m sandbox.targets.image", description=__doc__)
    parser.add_argument("--base", metavar="IMAGE", help="build on this image, given by its full name")
    base = parser.parse_args().base
    if os.geteuid() != 0:
        raise ImageError("this needs root, for debootstrap and for buildah's chroot")
    with scratch_directory(Path(tempfile.gettempdir())) as store:
        buildah = Buildah(store)
        base = base or buildah.assemble_base()
        print(f"Building the Dockerfile on {base}", flush=True)
        buildah.build(CHECKOUT, base, _IMAGE)
        check_image(buildah)


if __name__ == "__main__":
    try:
        main()
    except (ImageError, ToolError) as error:
        sys.exit(str(error))
