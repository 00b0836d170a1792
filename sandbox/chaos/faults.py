"""What goes wrong, and when: a plan that follows from the seed alone."""

import random
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Literal, get_args

from sandbox.chaos.fleet import SIZE
from sandbox.chaos.scenario import STALE_AFTER

Kind = Literal[
    "kill",
    "pause",
    "restart-api-server",
    "silence-watches",
    "stall-watches",
    "expire-watches",
    "delay-calls",
    "drop-requests",
    "drop-answers",
    "delete-ledger",
    "reload-policy",
    "break-policy",
    "skew-clock",
    "replace-ca",
    "roll-out",
    "scale",
    "lose-node",
]
KINDS: tuple[Kind, ...] = get_args(Kind)

_WATCHES = ("WATCH *", "WATCH */pods", "WATCH */nodes", "WATCH */configmaps")
_CALLS = ("*", "PUT */configmaps/*", "PUT */configmaps/*", "GET */pods/*")
_TARGETS = {
    **dict.fromkeys(("silence-watches", "stall-watches", "expire-watches"), _WATCHES),
    **dict.fromkeys(("drop-requests", "drop-answers"), _CALLS),
    "roll-out": ("green/web", "special/single", "special/solo"),
    "scale": ("red/web", "blue/web"),
}
_OF_ONE_REPLICA = ("kill", "pause", "skew-clock")
_OF_THE_PROXY = ("silence-watches", "stall-watches", "expire-watches", "delay-calls", "drop-requests", "drop-answers")
_PAIRED, _EVERY_REPLICA = 0.6, 0.2


@dataclass(frozen=True)
class Fault:
    kind: Kind
    replicas: tuple[int, ...]
    # Until the next fault of its episode begins, or the episode ends.
    seconds: float
    # Which calls, or which workload.
    target: str
    # From 0 to 1: how long a delay is, how far and which way a clock or a workload moves, whether a dropped call hangs.
    severity: float

    def __str__(self) -> str:
        where = f" on {','.join(map(str, self.replicas))}" if self.replicas else ""
        return f"{self.kind}{f' [{self.target}]' if self.target else ''}{where} for {self.seconds:.1f}s"


# One fault, or two of which the second strikes while the first lasts.
Episode = tuple[Fault, ...]


def plan(seed: int, count: int) -> list[Episode]:
    """Every kind comes once before any comes again."""
    chance = random.Random(seed)
    kinds = _kinds(chance)
    episodes = []
    while count:
        size = min(count, 2 if chance.random() < _PAIRED else 1)
        episode = tuple(_fault(next(kinds), replica, chance) for replica in chance.sample(range(SIZE), size))
        if size == 1 and episode[0].kind in ("silence-watches", "stall-watches"):
            # Beside another fault the replica trusts a cache that is behind. Alone, it must find out.
            episode = (replace(episode[0], seconds=STALE_AFTER + episode[0].seconds),)
        episodes.append(episode)
        count -= size
    return episodes


def _kinds(chance: random.Random) -> Iterator[Kind]:
    # Nothing is evicted during a restart of the API server, so it comes half as often as the others.
    while True:
        for deck in (KINDS, [kind for kind in KINDS if kind != "restart-api-server"]):
            yield from chance.sample(deck, len(deck))


def _fault(kind: Kind, replica: int, chance: random.Random) -> Fault:
    replicas: tuple[int, ...] = (replica,)
    if kind not in (*_OF_ONE_REPLICA, *_OF_THE_PROXY):
        replicas = ()
    elif kind in _OF_THE_PROXY and chance.random() < _EVERY_REPLICA:
        replicas = tuple(range(SIZE))
    return Fault(kind, replicas, chance.uniform(0.5, 3.5), chance.choice(_TARGETS.get(kind, ("",))), chance.random())
