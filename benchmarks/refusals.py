"""Refusals a second on one core, and peak memory, against OPA and against a handler that does nothing."""

import os
import random
import statistics
from base64 import b64decode
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from benchmarks import load, rivals
from benchmarks.figures import Figure, memory, ratio
from benchmarks.fleet import Fleet
from sandbox.cluster import Cluster
from sandbox.guard import Guard
from sandbox.pki import trusting
from sandbox.replica import FROM_CHECKOUT

CONNECTIONS = 32
_PASSES, _TURN = 4, 3000
_SERVER_NAME = "drainguard.drainguard.svc"


def run(cluster: Cluster, fleet: Fleet) -> Iterator[Figure]:
    """Every budget is spent, so every check runs and the last one refuses."""
    server_core, *_, client_core = sorted(os.sched_getaffinity(0))
    pods = spread(fleet, fleet.pods)
    with (
        Guard(cluster, program=["taskset", "--cpu-list", str(server_core), *FROM_CHECKOUT]) as guard,
        rivals.opa(cluster, fleet, server_core) as (opa, opa_port),
        rivals.constant(cluster, server_core) as (_, constant_port),
        _on_core(client_core),
    ):
        contenders = {
            "drainguard": (guard.replica.port, load.reviews(pods), b"needs 10 healthy pods"),
            "OPA": (opa_port, load.reviews(pods, "/"), b"needs 10 healthy pods"),
            "constant": (constant_port, load.reviews(pods), b'"allowed":false'),
        }
        first = {name: ask(cluster, *contender) for name, contender in contenders.items()}
        runs: dict[str, list[load.Run]] = {name: [] for name in contenders}
        for turn in turns(fleet.pods):
            for name, (port, requests, expected) in contenders.items():
                runs[name].append(ask(cluster, port, requests[turn], expected))
        peaks = memory(guard.replica.process), memory(opa)
    rates = {name: [each.rate for each in rounds] for name, rounds in runs.items()}
    tails = {name: [each.percentile(0.99) * 1000 for each in rounds] for name, rounds in runs.items()}
    for name in contenders:
        yield f"{name}: refusals", statistics.median(rates[name]), "/s"
        yield f"{name}: p99", statistics.median(tails[name]), "ms"
    yield "drainguard: first refusals, each of which writes a record", first["drainguard"].rate, "/s"
    yield "refusals against OPA (target: at least 1.5)", ratio(rates["drainguard"], rates["OPA"]), "x"
    yield "p99 against OPA (target: under 1)", ratio(tails["drainguard"], tails["OPA"]), "x"
    yield "refusals against the constant (target: at least 0.6)", ratio(rates["drainguard"], rates["constant"]), "x"
    yield "drainguard: peak memory", peaks[0], "MB"
    yield "OPA: peak memory", peaks[1], "MB"
    yield "peak memory against OPA (target: at most 0.5)", peaks[0] / peaks[1], "x"


def turns(count: int) -> list[slice]:
    """Several passes over the requests, in short turns, so that a machine whose speed drifts treats all alike."""
    return [slice(start, start + _TURN) for start in range(0, count, _TURN)] * _PASSES


def spread(fleet: Fleet, count: int) -> list[tuple[str, str]]:
    return [fleet.pod_name(number) for number in random.Random(1).sample(range(fleet.pods), count)]


def ask(cluster: Cluster, port: int, requests: Sequence[bytes], expected: bytes) -> load.Run:
    authority = b64decode(cluster.get("Secret", "drainguard-tls", "drainguard")["data"]["ca.crt"]).decode()
    return load.send(port, trusting(authority), _SERVER_NAME, requests, CONNECTIONS, expected)


@contextmanager
def _on_core(core: int) -> Iterator[None]:
    before = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {core})
    try:
        yield
    finally:
        os.sched_setaffinity(0, before)
