"""How fast a replica may write the ledger.

etcd keeps every version for five to ten minutes, and a cluster whose etcd is full takes no more writes from anybody.
A large ledger, written as often as it can be, would fill etcd's default quota of 2 GiB in that time.
"""

BYTES_A_SECOND = 500_000
# What may be written at once after a quiet spell: more than the drain of a thousand pods needs.
RESERVE_BYTES = 50_000_000
# An eviction that a way out let go must be in the ledger before other replicas take it for an unguarded one.
LONGEST_PAUSE = 1.0


class WritePacer:
    def __init__(self) -> None:
        self._paid_off_at = -float("inf")

    def pause_after(self, size: int, now: float) -> float:
        """The seconds to wait after a write of this many bytes. What arrives meanwhile shares the next."""
        free_until = now + RESERVE_BYTES / BYTES_A_SECOND
        self._paid_off_at = min(max(self._paid_off_at, now) + size / BYTES_A_SECOND, free_until + LONGEST_PAUSE)
        return max(self._paid_off_at - free_until, 0)
