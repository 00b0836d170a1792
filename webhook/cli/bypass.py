"""`drainguard bypass`."""

from typing import Annotated

import typer

from webhook.checks.pdb import DisruptionBudgets
from webhook.cli.completion import complete_target
from webhook.cli.findings import print_unknowns
from webhook.cli.freeze import REASON, checked_reason, name_context
from webhook.cli.options import DEFAULT_NAMESPACE, Context, GuardNamespace, Kubeconfig, duration
from webhook.cli.output import Styled, print_line
from webhook.cli.state_options import LabelSelector
from webhook.cli.terminal import complain
from webhook.cluster.session import open_session
from webhook.model.errors import InputError
from webhook.model.objects import LONGEST_BYPASS
from webhook.model.times import format_duration
from webhook.operations import bypasses
from webhook.operations.freezes import why_bypass_has_no_effect
from webhook.operations.targets import parse_targets


def bypass(
    targets: Annotated[
        list[str] | None,
        typer.Argument(metavar="node/NAME", help="Also no/n1, node n1 n2, or just n1.", autocompletion=complete_target),
    ] = None,
    selector: LabelSelector = None,
    given_rules: Annotated[
        list[str] | None, typer.Option("--rule", metavar="NAME", help="Lift only this rule. May be repeated.")
    ] = None,
    length: Annotated[
        str | None, typer.Option("--for", metavar="DURATION", help="How long: at most 24h. 0 is --clear.")
    ] = None,
    reason: Annotated[str | None, REASON] = None,
    clear: Annotated[bool, typer.Option("--clear", help="End the bypass now.")] = False,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only say which workloads would be at risk.")] = False,
    kubeconfig: Kubeconfig = None,
    context: Context = None,
    guard_namespace: GuardNamespace = DEFAULT_NAMESPACE,
) -> None:
    """PodDisruptionBudgets still apply. It says which workloads would be left with no Ready pod.

    \b
    Examples:
      drainguard bypass node/n1 --dry-run
      drainguard bypass node/n1 --for 1h --reason "kernel CVE"
      drainguard bypass -l pool=db --rule keep-half --for 2h --reason "pool upgrade"
      drainguard bypass node/n1 --clear
    """
    queries, rules = parse_targets(targets or (), selector, only_nodes=True), list(dict.fromkeys(given_rules or ()))
    if DisruptionBudgets.key in rules:
        raise InputError("--rule: nothing lifts a PodDisruptionBudget, since the API server enforces it too")
    if "" in rules:
        raise InputError("--rule: the name is empty")
    if clear == (length is not None) and (clear or not dry_run):
        raise InputError("give either --for and --reason, or --clear")
    seconds = 0 if length is None else duration("--for", length)
    if seconds > LONGEST_BYPASS:
        raise InputError(f"--for: a bypass lasts at most {format_duration(LONGEST_BYPASS)}")
    reason = checked_reason(reason) if seconds and not dry_run else ""
    what = f" for {', '.join(rules)}" if rules else ""
    with open_session(kubeconfig, context) as session:
        name_context(session)
        nodes = bypasses.find_nodes(session, queries)
        if seconds or (dry_run and not clear):
            at_risk, unknowns = bypasses.assess(session, nodes, rules, guard_namespace)
            for workload in at_risk:
                print_line(Styled("At risk: ", "red"), f"a drain would leave {workload} with no Ready pod.")
            print_unknowns([f"more may be at risk: {cause}" for cause in unknowns])
            if dry_run and not (at_risk or unknowns):
                print_line("Every workload would keep a Ready pod.")
        if dry_run:
            print_line(f"Nothing was changed on {', '.join(node.name for node in nodes)}.")
        elif seconds:
            for name, until in bypasses.set_bypass(session, nodes, rules, seconds, reason):
                print_line(f"node/{name} is bypassed{what} until {until}. PodDisruptionBudgets still apply.")
        else:
            for node in nodes:
                bypasses.clear_bypass(session, node, rules)
                full = rules and node.bypass and ", but --clear without --rule is needed to end its full bypass"
                print_line(f"node/{node.name} is not bypassed{what}{full or ''}.")
        if warning := why_bypass_has_no_effect(session, guard_namespace):
            complain(f"warning: {warning}")
