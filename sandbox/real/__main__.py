"""`make real`: fetches and builds, and then starts the run in namespaces that end with it."""

import argparse
import json
import os
import subprocess
import sys
from pathlib import Path

from sandbox.host.images import program
from sandbox.host.scratch import scratch_directory
from sandbox.host.tools import CHECKOUT, TOOLS, ToolError
from sandbox.real.cgroups import run_groups
from sandbox.real.scenes import SCENES
from sandbox.real.supplies import gather
from sandbox.targets.program import run_until_interrupted

_PROGRAMS = {"buildah": "", "debootstrap": "", "git": "", "ip": "iproute2", "sysctl": "procps", "unshare": "util-linux"}
# When the first process of a PID namespace ends, the kernel ends all others, and the network and the mounts go too.
_NAMESPACES = ("unshare", "--net", "--mount", "--pid", "--mount-proc", "--kill-child")
_OWN_SHARED_MEMORY = ("sh", "-ec", 'mount -t tmpfs tmpfs /dev/shm; exec "$@"', "-")
_MOST_SECONDS = 2400


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m sandbox.real", description=__doc__)
    parser.add_argument("scenes", nargs="*", metavar="SCENE", help=f"any of {', '.join(SCENES)}; default: all")
    parser.add_argument("--logs", metavar="DIR", type=Path, help="keep the logs of the nodes and the control plane")
    options = parser.parse_args()
    if unknown := set(options.scenes) - set(SCENES):
        parser.error(f"no scene is named {', '.join(sorted(unknown))}")
    if os.geteuid() != 0:
        raise ToolError("this needs root, for namespaces, control groups and debootstrap")
    for name, package in _PROGRAMS.items():
        program(name, package)
    if options.logs:
        options.logs.mkdir(parents=True, exist_ok=True)
    supplies = gather()
    # Beside the images, since the nodes take hard links to them.
    with scratch_directory(TOOLS.resolve()) as scratch, run_groups() as groups:
        settings = {
            "scenes": options.scenes or list(SCENES),
            "supplies": list(map(str, supplies)),
            "groups": list(map(str, groups)),
            "logs": options.logs and str(options.logs.resolve()),
        }
        command = [*_NAMESPACES, *_OWN_SHARED_MEMORY, sys.executable, "-m", "sandbox.real.scenes", json.dumps(settings)]
        try:
            environment = os.environ | {"TMPDIR": str(scratch)}
            status = subprocess.run(command, cwd=CHECKOUT, env=environment, timeout=_MOST_SECONDS).returncode
        except subprocess.TimeoutExpired:
            raise TimeoutError(f"the run had not ended after {_MOST_SECONDS}s") from None
    sys.exit(status)


if __name__ == "__main__":
    run_until_interrupted(main)
