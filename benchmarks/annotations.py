"""What 200 kB of annotations on each of 2,000 pods add to a replica's peak memory."""

import json
import secrets
from collections.abc import Iterator

from benchmarks.figures import Figure, memory
from benchmarks.fleet import Fleet, store
from sandbox.control_plane.client import Json
from sandbox.installed.guard import Guard
from webhook.model.marks import DO_NOT_EVICT

_BYTES = 200_000
# etcd takes 1.5 MB in one request.
_PODS_A_WRITE = 5


def run(pods: int = 2000) -> Iterator[Figure]:
    fleet = Fleet(pods)
    with fleet.cluster() as cluster, Guard(cluster) as guard:
        plain = memory(guard.replica.process)
        yield "peak memory without them", plain, "MB"

        def sees_last_mark() -> bool:
            return "pod is annotated" in json.dumps(guard.replica.review(*fleet.pod_name(pods - 1), dry_run=True))

        for first in range(0, pods, _PODS_A_WRITE):
            store(cluster.plane.etcd, (_annotated(fleet, number) for number in range(first, first + _PODS_A_WRITE)))
        cluster.wait_for(sees_last_mark, "the watch to bring them", 300)
        yield "more, when the watch brings them (target: under 20)", memory(guard.replica.process) - plain, "MB"
        guard.replica.kill()
        guard.replica.start().wait_ready(300)
        cluster.wait_for(sees_last_mark, "the mark to hold", 60)
        yield "more, when a new replica lists them (target: under 20)", memory(guard.replica.process) - plain, "MB"


def _annotated(fleet: Fleet, number: int) -> Json:
    """No two are alike. One in ten has 5,000 small annotations, and the others have one large one."""
    pod = fleet.pod(number)
    if number % 10 == 9:
        more = {f"example.com/{secrets.token_hex(6)}": secrets.token_hex(8) for _ in range(_BYTES // 40)}
    else:
        more = {"example.com/state": secrets.token_hex(_BYTES // 2)}
    pod["metadata"]["annotations"] |= more | {DO_NOT_EVICT: "true"}
    return pod
