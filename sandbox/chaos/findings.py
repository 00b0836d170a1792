"""What the checker found."""

from collections import Counter
from dataclasses import dataclass, field


@dataclass(frozen=True)
class Violation:
    rule: str
    message: str


@dataclass
class Findings:
    violations: list[Violation] = field(default_factory=list)
    # By check, the cases that it judged. With none, its silence says nothing.
    judged: Counter[str] = field(default_factory=Counter)
    # By rule, the most of its limit that was certainly in use at once.
    fullest: Counter[str] = field(default_factory=Counter)
    # For each eviction, how far apart the bounds on its time are.
    uncertainties: list[float] = field(default_factory=list)
    # The evictions that no rule bound: for a way out, and for want of their request in the API server's log.
    excused: int = 0
    unlogged: int = 0

    @property
    def evictions(self) -> int:
        return len(self.uncertainties)

    def judge(self, rule: str, broken: object, message: str) -> None:
        self.judged[rule] += 1
        if broken:
            self.violations.append(Violation(rule, message))

    def measure(self, rule: str, used: int, most: int, message: str) -> None:
        self.fullest[rule] = max(self.fullest[rule], used)
        self.judge(rule, used > most, f"{message}: {used}, and the limit is {most}")
