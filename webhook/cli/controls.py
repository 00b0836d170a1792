"""`drainguard freeze`, `unfreeze` and `bypass`. The guard sees what they write, enforces it and audits it."""

import math
import time
from contextlib import suppress
from typing import TYPE_CHECKING, Annotated

import typer

from webhook.cli.completion import complete_target
from webhook.cli.options import DEFAULT_NAMESPACE, Context, GuardNamespace, Kubeconfig, duration
from webhook.cli.targets import parse_targets
from webhook.cli.terminal import complain
from webhook.model.errors import InputError
from webhook.model.text import printable
from webhook.model.times import format_duration, format_time

if TYPE_CHECKING:
    from webhook.cluster.session import Session
    from webhook.ledger.format import Freeze

# A reason is repeated in every refusal and Event, and an Event's note holds 1,024 bytes.
_LONGEST_REASON = 300
_REASON = typer.Option("--reason", metavar="TEXT", help="Why. It goes into the audit log.", show_default=False)


def freeze(
    length: Annotated[str, typer.Option("--for", metavar="DURATION", help="How long, such as 30m or 2h.")],
    reason: Annotated[str, _REASON],
    kubeconfig: Kubeconfig = None,
    context: Context = None,
    guard_namespace: GuardNamespace = DEFAULT_NAMESPACE,
) -> None:
    """Hold every eviction in the cluster for a while.

    Drains wait, and go on by themselves afterwards. Exempt callers, bypassed nodes and lost nodes still pass.

    \b
    Example:
      drainguard freeze --for 2h --reason "INC-4211: storage is degraded"
    """
    from webhook.cluster.session import open_session
    from webhook.ledger.format import CONFIG_MAP, FREEZE_KEY, Freeze, encode_freeze

    seconds, reason = duration("--for", length), _checked(reason)
    if not seconds:
        raise InputError("--for: a freeze must last some time; `drainguard unfreeze` ends one")
    with open_session(kubeconfig, context) as session:
        old, _ = _stored_freeze(session, guard_namespace)
        user, now = _user(session), time.time()
        new = Freeze(now, now + seconds, reason, user)
        # A merge patch of one key, so that it cannot lose a race with the guard's own writes.
        session.patch_config_map(guard_namespace, CONFIG_MAP, {FREEZE_KEY: encode_freeze(new)})
        _say(f"Evictions are frozen for {format_duration(seconds)}, until {format_time(new.until)}.")
        if old is not None and old.in_force(now):
            _say(f"This replaces {_describe(old)}")
        _say("To end it early: drainguard unfreeze")
        _warn_if_toothless(session, guard_namespace)


def unfreeze(
    kubeconfig: Kubeconfig = None, context: Context = None, guard_namespace: GuardNamespace = DEFAULT_NAMESPACE
) -> None:
    """End a freeze early.

    \b
    Example:
      drainguard unfreeze
    """
    from msgspec.structs import replace

    from webhook.cluster.session import open_session
    from webhook.ledger.format import CONFIG_MAP, FREEZE_KEY, encode_freeze

    with open_session(kubeconfig, context) as session:
        old, damaged = _stored_freeze(session, guard_namespace)
        if damaged:
            session.patch_config_map(guard_namespace, CONFIG_MAP, {FREEZE_KEY: None})
            _say("Removed a damaged freeze.")
        elif old is not None and old.ended_by is None:
            # Also one that has run out by this machine's clock, since the guard's may say otherwise.
            ended = encode_freeze(replace(old, ended_by=_user(session)))
            session.patch_config_map(guard_namespace, CONFIG_MAP, {FREEZE_KEY: ended})
            _say(f"Ended {_describe(old)}" if old.in_force(time.time()) else "No freeze is in force.")
        else:
            _say("No freeze is in force.")


def bypass(
    targets: Annotated[
        list[str],
        typer.Argument(metavar="node/NAME", help="Also no/n1, node n1 n2, or just n1.", autocompletion=complete_target),
    ],
    length: Annotated[
        str | None, typer.Option("--for", metavar="DURATION", help="How long: at most 24h. 0 is --clear.")
    ] = None,
    reason: Annotated[str | None, _REASON] = None,
    clear: Annotated[bool, typer.Option("--clear", help="End the bypass now.")] = False,
    kubeconfig: Kubeconfig = None,
    context: Context = None,
    guard_namespace: GuardNamespace = DEFAULT_NAMESPACE,
) -> None:
    """Let a node's pods past every rule and a freeze, for a while.

    PodDisruptionBudgets still apply.

    \b
    Examples:
      drainguard bypass node/n1 --for 1h --reason "kernel CVE"
      drainguard bypass node/n1 --clear
    """
    from webhook.cluster.session import open_session
    from webhook.model.objects import BYPASS_BY, BYPASS_REASON, BYPASS_UNTIL, LONGEST_BYPASS

    queries = parse_targets(targets, None, only_nodes=True)
    if clear == (length is not None):
        raise InputError("give either --for and --reason, or --clear")
    seconds = 0 if length is None else duration("--for", length)
    if seconds > LONGEST_BYPASS:
        raise InputError(f"--for: a bypass lasts at most {format_duration(LONGEST_BYPASS)}")
    reason = _checked(reason) if seconds else None
    with open_session(kubeconfig, context) as session:
        reading = session.read(queries)
        if reading.forbidden:
            raise InputError(next(iter(reading.forbidden.values())))
        if missing := {query.name for query in queries} - {view.name for view in reading.views}:
            raise InputError(f"no node {min(missing)!r} in the cluster; nothing was changed")
        until, user = (format_time(math.ceil(time.time() + seconds)), _user(session)) if seconds else (None, None)
        for query in queries:
            session.annotate_node(query.name, {BYPASS_UNTIL: until, BYPASS_REASON: reason, BYPASS_BY: user})
            if until:
                _say(f"node/{query.name} is bypassed until {until}. PodDisruptionBudgets still apply.")
            else:
                _say(f"node/{query.name} is not bypassed.")
        _warn_if_absent(session, guard_namespace)


def _checked(reason: str | None) -> str:
    reason = (reason or "").strip()
    if not reason:
        raise InputError("--reason: say why; it goes into the audit log")
    if len(reason) > _LONGEST_REASON:
        raise InputError(f"--reason: at most {_LONGEST_REASON} characters, and this has {len(reason)}")
    return printable(reason)


def _user(session: "Session") -> str:
    identity = session.whoami()
    return identity[0] if identity else ""


def _stored_freeze(session: "Session", namespace: str) -> tuple["Freeze | None", bool]:
    """The freeze, and whether there is one that is damaged."""
    from webhook.ledger.format import CONFIG_MAP, NewerFormatError, decode_freeze

    ledger = session.config_map(namespace, CONFIG_MAP)
    if ledger is None:
        raise InputError(_not_installed(namespace))
    try:
        return decode_freeze(ledger.get("data") or {}), False
    except NewerFormatError as error:
        raise InputError(f"{error}; nothing was changed. Use the guard's release of drainguard") from error
    except InputError:
        return None, True


def _not_installed(namespace: str) -> str:
    return f"the guard is not installed: the namespace {namespace} has no ledger. See --guard-namespace"


def _warn_if_absent(session: "Session", namespace: str) -> None:
    from webhook.ledger.format import CONFIG_MAP

    # The change is made, and a failure to look further must not make it seem otherwise.
    with suppress(InputError):
        if session.config_map(namespace, CONFIG_MAP) is None:
            complain(f"warning: {_not_installed(namespace)}")


def _warn_if_toothless(session: "Session", namespace: str) -> None:
    from webhook.cli.inquiry import POLICY_KEY, POLICY_MAP
    from webhook.policy.loading import load_policy

    with suppress(InputError):
        installed = session.config_map(namespace, POLICY_MAP)
        if installed is None:
            complain(f"warning: the namespace {namespace} has a ledger but no {POLICY_MAP}; was the guard uninstalled?")
        elif load_policy(installed.get("data", {}).get(POLICY_KEY, "").encode(), POLICY_MAP).policy.mode == "Warn":
            complain("warning: the policy is in Warn mode, so the freeze is recorded but holds nothing")


def _describe(old: "Freeze") -> str:
    return f"the freeze{f' by {old.user}' if old.user else ''} until {format_time(old.until)}: {old.reason}"


def _say(line: str) -> None:
    print(printable(line))
