"""How fast `drainguard audit` reads, against a bare `json.loads` loop, and whether its memory follows the lines."""

import json
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from webhook.audit.record import KIND, VERSION, PodFacts
from webhook.model.times import format_time
from webhook.model.verdict import Reason

_DRAINS = 200
_PODS_A_DRAIN = 30
_START = 1_900_000_000
_BARE_LOOP = """
import json, sys
for line in open(sys.argv[1], encoding="utf-8"):
    try:
        json.loads(line)
    except ValueError:
        pass
"""
# A child's peak memory starts at its parent's size, so the parent has to be small.
_LAUNCHER = """
import resource, subprocess, sys
subprocess.run(sys.argv[2:], stdout=open(sys.argv[1], "w"), check=True)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""
_REASONS = [
    Reason("node-pace", "rate", "Hold", "60 of 60 evictions from this node in the last 1m; next slot in 12s").as_json(),
    Reason("pdb", "pdb", "Hold", "shop/web needs 3 healthy pods and has 3", "Wait for the Pending pod").as_json(),
]


def run(lines: int = 1_000_000, rounds: int = 3) -> list[tuple[str, float, str]]:
    """Each result is a name, a value and its unit. Both sides are whole processes, start-up included."""
    with tempfile.TemporaryDirectory() as directory:
        small, large, report = (Path(directory, name) for name in ("small.log", "large.log", "report.txt"))
        for path, size in ((small, lines // 10), (large, lines)):
            with path.open("w", encoding="utf-8") as file:
                file.writelines(_log(size))
        audit = [sys.executable, "-m", "webhook", "audit"]
        bare, ours, peaks = [], [], []
        for _ in range(rounds):
            bare.append(_measure([sys.executable, "-c", _BARE_LOOP, str(large)], report)[0])
            seconds, peak = _measure([*audit, str(large)], report)
            ours.append(seconds)
            peaks.append(peak)
        expected = f"{_DRAINS} drains; in all {_DRAINS * _PODS_A_DRAIN:,} pods evicted"
        if expected not in report.read_text(encoding="utf-8"):
            raise RuntimeError(f"the review does not say {expected!r}")
        _, small_peak = _measure([*audit, str(small)], report)
    return [
        (f"json.loads, {lines:,} lines", statistics.median(bare), "s"),
        (f"audit, {lines:,} lines", statistics.median(ours), "s"),
        ("audit against json.loads (target: at most 3)", statistics.median(map(float.__truediv__, ours, bare)), "x"),
        (f"audit's peak memory, {lines // 10:,} lines", small_peak, "MiB"),
        (f"audit's peak memory, {lines:,} lines", max(peaks), "MiB"),
    ]


def _measure(command: list[str], output: Path) -> tuple[float, float]:
    """Seconds, and peak memory in MiB."""
    started = time.perf_counter()
    peak = subprocess.check_output([sys.executable, "-I", "-S", "-c", _LAUNCHER, output, *command])
    return time.perf_counter() - started, int(peak) / (2**20 if sys.platform == "darwin" else 2**10)


def _log(size: int) -> Iterator[str]:
    """The same drains and pods at any size: more lines are more retries. Two replicas, and a few diagnostics."""
    serials = [0, 0]

    def line(replica: int, instant: float, kind: str, fields: dict[str, Any]) -> str:
        serials[replica] += kind == "decision"
        name = f"replica{replica}-{serials[replica]}" if kind == "decision" else f"{kind}:{fields.get('podUID')}"
        head = {"kind": KIND, "v": VERSION, "id": name, "time": format_time(instant, "microseconds"), "type": kind}
        return (
            json.dumps(head | {"cluster": "prod", "replica": f"guard-{replica}"} | fields, separators=(",", ":")) + "\n"
        )

    for drain in range(_DRAINS):
        node, start = f"node-{drain}", _START + drain * 600
        pods = [
            PodFacts(
                f"team-{n % 7}", f"web-{drain}-{n}", f"{drain:018}-{n:017}", node, f"Deployment/web-{n}", "karpenter",
                "0e0e0e0e-0000-4000-8000-000000000000", True,
            ).as_json()
            for n in range(_PODS_A_DRAIN)
        ]  # fmt: skip
        decided = {"reasons": [], "liftedBy": [], "dryRun": False, "policy": "5f1d7c0a9b3e", "count": 1}
        retries = size // _DRAINS - 2 * _PODS_A_DRAIN - 1
        now = float(start)
        for retry in range(retries):
            now += 1
            if retry % 50 == 49:
                yield f"{format_time(now)} INFO the watch on pods was renewed\n"
                continue
            held = {"verdict": "hold", "reasons": _REASONS[: 1 + (retry % 3 == 0)], "count": 6}
            folded = {"firstTime": format_time(now - 25, "microseconds")}
            yield line(retry // 7 % 2, now, "decision", pods[retry % _PODS_A_DRAIN] | decided | held | folded)
        for pod in pods:
            yield line(0, now + 1, "decision", pod | decided | {"verdict": "allow"})
            yield line(0, now + 2, "outcome", pod | {"outcome": "evicted"})
        end = {"id": f"ended:{node}", "event": "drainEnded", "node": node, "started": format_time(now + 1)}
        yield line(0, now + 3, "control", end | {"ending": "emptied"})
