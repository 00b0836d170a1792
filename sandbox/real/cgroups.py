"""A control group for each node, which its kubelet takes for the whole machine's."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from sandbox.host.waiting import wait_for

_ROOT = Path("/sys/fs/cgroup")


@contextmanager
def run_groups() -> Iterator[list[Path]]:
    """A new group in each hierarchy. They go at the end, with all that was made inside."""
    groups: list[Path] = []
    try:
        groups.extend(make_group(parent, f"drainguard-real-{os.getpid()}") for parent in _parents())
        yield groups
    finally:
        for group in groups:
            remove_group(group)


def make_group(parent: Path, name: str) -> Path:
    group = parent / name
    if (offered := parent / "cgroup.controllers").exists():
        (parent / "cgroup.subtree_control").write_text(" ".join(f"+{each}" for each in offered.read_text().split()))
    group.mkdir()
    for setting in ("cpuset.cpus", "cpuset.mems") if not offered.exists() else ():
        # In version 1 a new cpuset is empty, and takes no process.
        if (parent / setting).exists():
            (group / setting).write_text((parent / setting).read_text())
    return group


def remove_group(group: Path) -> None:
    def removed() -> bool:
        try:
            for directory, _, _ in os.walk(group, topdown=False):
                Path(directory).rmdir()
        except OSError as error:
            raise AssertionError(error) from error
        return True

    wait_for(removed, f"the processes of {group} to end")


def _parents() -> list[Path]:
    """In version 1 our own groups, so that their limits hold. In version 2 a group with processes cannot be one."""
    if (_ROOT / "cgroup.controllers").exists():
        return [_ROOT]
    lines = (line.split(":", 2) for line in Path("/proc/self/cgroup").read_text().splitlines())
    return [_ROOT / controllers.removeprefix("name=") / path[1:] for _, controllers, path in lines if controllers]
