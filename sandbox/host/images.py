"""Container images, built with buildah from Debian's packages. It takes neither a container engine nor a registry."""

import os
import shutil
import ssl
import subprocess
from collections.abc import Sequence
from pathlib import Path

from sandbox.host.scratch import scratch_directory
from sandbox.host.tools import TOOLS, ToolError

_DEBIAN = "bookworm"
_PYTHON_PACKAGES = ("ca-certificates", "python3", "python3-pip", "python3-venv", "python-is-python3")
_CA_BUNDLE = "/etc/ssl/certs/ca-certificates.crt"
_BASE = "localhost/drainguard-base"


class Buildah:
    """Keeps its images in `store`, apart from the user's own."""

    def __init__(self, store: Path, driver: str = "vfs") -> None:
        places = f"--root={store}/root", f"--runroot={store}/run"
        self.command = [program("buildah"), f"--storage-driver={driver}", *places]

    def __call__(self, *arguments: str) -> str:
        return output_of(*self.command, *arguments)

    def build(self, source: Path, base: str, tag: str) -> None:
        self("build", "--isolation=chroot", f"--build-arg=BASE={base}", f"--tag={tag}", str(source))

    def assemble_base(self) -> str:
        """A stand-in for the official Python image. Like that, it has no bytecode."""
        container = self("from", "scratch")
        self("copy", container, str(debian_root(_DEBIAN, _PYTHON_PACKAGES)), "/")
        for cache in list(Path(self("mount", container), "usr/lib").rglob("__pycache__")):
            shutil.rmtree(cache)
        # So that pip in the build trusts what pip on this machine trusts.
        if trusted := os.environ.get("PIP_CERT") or ssl.get_default_verify_paths().cafile:
            self("copy", container, str(Path(trusted).resolve()), _CA_BUNDLE)
        self("config", f"--env=PIP_CERT={_CA_BUNDLE}", container)
        self("commit", "--quiet", "--rm", container, _BASE)
        return _BASE


def debian_root(name: str, packages: Sequence[str]) -> Path:
    """A minimal Debian with these packages, kept under .tools/ between runs."""
    root = TOOLS / f"debian-{name}"
    if not root.is_dir():
        print(f"Assembling {root} from Debian {_DEBIAN}; this takes a few minutes, once", flush=True)
        root.parent.mkdir(exist_ok=True)
        with scratch_directory(root.parent) as scratch:
            partial = scratch / "root"
            include = f"--include={','.join(packages)}"
            output_of(program("debootstrap"), "--variant=minbase", include, _DEBIAN, str(partial))
            shutil.rmtree(partial / "var/cache/apt/archives")
            partial.rename(root)
    return root


def program(name: str, package: str = "") -> str:
    if path := shutil.which(name):
        return path
    raise ToolError(f"{name} is not on PATH; on Debian and Ubuntu: apt-get install {package or name}")


def output_of(*command: str | Path) -> str:
    done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True)
    if done.returncode:
        raise ToolError(f"{' '.join(map(str, command))} failed:\n{done.stdout[-2000:]}{done.stderr[-4000:]}")
    return done.stdout.strip()
