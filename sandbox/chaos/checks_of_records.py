"""That the guard's own records agree with what happened."""

import math
from collections import defaultdict
from collections.abc import Iterable

from sandbox.chaos.findings import Findings
from sandbox.chaos.record import Entry, StoredHistory
from sandbox.chaos.replay import Replay

WENT = ("evicted", "unknown")
# A kill loses 10 s of records, and those that a fault just before it kept the replica from writing.
_LOST_IN_A_KILL = 10 + 5


def outcomes(run: Replay, findings: Findings) -> None:
    if run.evidence.log is None:
        return
    log = _by_pod(run.evidence.log)
    for eviction in run.evictions:
        said = sorted({entry.says for entry in log[eviction.pod.uid]})
        wrong = "unguarded" in said or not set(WENT).intersection(said)
        # An allow by a way out is written to the ledger afterwards, so a kill can take all trace of it from there.
        wrong = wrong and not (
            eviction.excused and said and run.spans("kill", eviction.asked, eviction.latest + _LOST_IN_A_KILL)
        )
        findings.judge("outcome", wrong, f"{eviction} ({eviction.pod.uid}), whose records say {said}")
    for entry in run.evidence.log:
        if entry.says == "evicted" and run.stays[entry.pod_uid].left == math.inf:
            findings.judge("outcome", True, f"pod {entry.pod_uid} is recorded as evicted, and never went")


def history(run: Replay, findings: Findings) -> None:
    if (stored := run.evidence.history) is None:
        return
    log = _by_pod(run.evidence.log or ())
    for eviction in run.evictions:
        uid, lacks = eviction.pod.uid, []
        for kinds in (("allow",), (*WENT, "unguarded")):
            if not any((uid, says) in stored.entries for says in kinds):
                written = [entry for entry in log[uid] if entry.says in kinds] or [Entry(uid, "", eviction.asked)]
                lacks += [] if all(_died_unstored(run, stored, entry) for entry in written) else [kinds[0]]
        findings.judge("history", lacks, f"{eviction} ({uid}), the history lacks {lacks}")


def _died_unstored(run: Replay, stored: StoredHistory, entry: Entry) -> bool:
    """Whether its replica was killed before it had to store it, and the history owns up to that."""
    kills = run.spans("kill", entry.time, entry.time + _LOST_IN_A_KILL + run.limits.stale_after)
    skew = run.skew(entry.time - _LOST_IN_A_KILL, entry.time + _LOST_IN_A_KILL)
    declared = any(start - skew <= entry.time <= end + skew for start, end in stored.gaps)
    return declared and any(entry.replica in (kill.subject, "") for kill in kills)


def _by_pod(log: Iterable[Entry]) -> dict[str, list[Entry]]:
    entries = defaultdict(list)
    for entry in log:
        entries[entry.pod_uid].append(entry)
    return entries
