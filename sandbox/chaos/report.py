"""A run's result as text."""

from collections import Counter

from sandbox.chaos.flaws import FLAWS
from sandbox.chaos.run import Result

_SHOWN_PER_RULE = 5


def report(result: Result) -> str:
    options, limits, findings = result.options, result.limits, result.findings
    broken = Counter(violation.rule for violation in findings.violations)
    allowed = {rate.rule: f"{rate.most} in {rate.window}s" for rate in limits.rates}
    allowed |= {"unavailable": str(limits.unavailable), "draining-nodes": str(limits.draining_nodes)}
    allowed |= {"draining-zones": str(limits.draining_zones), "protected": "0", "settle": "1"}
    row = "{:18}{:>8}{:>11}{:>9}{:>12}".format
    lines = [row("CHECK", "JUDGED", "LIMIT", "FULLEST", "VIOLATIONS")]
    lines += [
        row(check, count, allowed.get(check, ""), findings.fullest.get(check, ""), broken[check])
        for check, count in findings.judged.items()
    ]
    lines += [
        "",
        f"Faults:            {_listing(result.faults)}",
        f"Drains finished:   {_listing(result.drains)}",
        f"Answers:           {_listing(result.answers)}",
        f"Holds:             {_listing(Counter(rule.partition('/')[0] for rule in result.holds.elements()))}",
        f"Bound by no rule:  {findings.excused} with a way out, {findings.unlogged} whose request was not logged",
        f"Allows recorded:   {_listing(result.allows)}",
        f"Control records:   {_listing(result.controls)}",
    ]
    if widths := sorted(findings.uncertainties):
        median, rare, worst = (1000 * widths[int(part * (len(widths) - 1))] for part in (0.5, 0.99, 1))
        lines.append(f"Times known to:    {median:.0f} ms (median), {rare:.0f} ms (p99), {worst:.0f} ms (worst)")
    lines.append("")
    for rule, count in broken.items():
        messages = [violation.message for violation in findings.violations if violation.rule == rule]
        lines += [f"{rule}: {message}" for message in messages[:_SHOWN_PER_RULE]]
        if count > _SHOWN_PER_RULE:
            lines.append(f"{rule}: and {count - _SHOWN_PER_RULE} more")
    for flaw in options.flaws:
        lines.append(f"The flaw {flaw} was {'found' if broken[FLAWS[flaw].check] else 'NOT FOUND'}.")
    if not result.complete:
        lines.append(f"It stalled or ran out of time before {options.evictions} evictions and {options.faults} faults.")
    lines.append(
        f"{'PASSED' if result.passed else 'FAILED'}: {broken.total()} violations in {findings.evictions} evictions "
        f"and {result.faults.total()} faults (seed {options.seed}, {result.seconds:.0f}s)"
    )
    return "\n".join(lines)


def _listing(counts: Counter[str]) -> str:
    return ", ".join(f"{name}: {count}" for name, count in sorted(counts.items())) or "none"
