"""Updating all that one account shares with another, and saying what differs between two."""

import collections
from collections.abc import Iterable, Iterator

from controld.accounts import links, merging
from controld.accounts.copying import Copier, Outcome, Plan, Reader
from controld.accounts.merging import Change
from controld.accounts.steps import Step
from controld.model import Account, ShareItem
from controld.providers import PROVIDERS, mcp, plugins, repositories
from controld.providers.sharing import Setting
from controld.spelling import fold, quote
from controld.text import tilde
from shim import Refusal

MOST_NAMED = 6


def label(setting: Setting) -> str:
    words = f"{setting.kind} {setting.name}".rstrip()
    return f"{words} in {tilde(setting.folder)}" if setting.folder else words


def sync_command(target: Account, *more: str) -> str:
    return " ".join(map(quote, ["ctl", "sync", target.full_name, *more]))


def obstructed(copier: Copier, plan: Plan, change: Change) -> Step:
    setting, target = change.setting, copier.target
    what = label(setting)
    match change.obstacle:
        case "own":
            return Step("own", what, f"{target.name} has its own")
        case "removed":
            remedy = sync_command(target, "--share", setting.item)
            return Step("own", what, f"{target.name} removed it. To bring it back: {remedy}")
        case "unconfirmed":
            once = ["--from", copier.source.name, "--share", "mcp", "--once"] if copier.once else []
            remedy = sync_command(target, *once, "--confirm", setting.name)
            detail = f"its settings may hold a secret. To copy it all the same: {remedy}"
            was_asked = merging.entry(setting.key) in plan.ledger.answers
            return Step("own" if was_asked else "unconfirmed", what, detail)
        case "marketplace":
            return Step("withheld", what, "its marketplace is not shared")
    return Step("withheld", what, setting.objection or "")


def copy_steps(copier: Copier, plan: Plan, outcome: Outcome) -> Iterator[Step]:
    target = copier.target
    for change in outcome.made:
        yield Step(change.verb, label(change.setting))
    for change in outcome.made:
        if change.verb == "add" and change.setting.sign_in:
            words = ["ctl", "run", target.full_name, target.provider, *change.setting.sign_in]
            yield Step("sign_in", label(change.setting), " ".join(map(quote, words)))
    for change in outcome.pending:
        detail = f"{target.name} is running {PROVIDERS[target.provider].label}. "
        if change.guarded or copier.once:
            detail += "Once that has quit, run "
            detail += "this again" if copier.once else sync_command(target)
        else:
            detail += "It follows once that has quit"
        yield Step("pending", label(change.setting), detail)
    for change, cause in outcome.failed:
        yield Step("failed", label(change.setting), cause)
    for change in plan.changes:
        if change.obstacle:
            yield obstructed(copier, plan, change)


def counted(steps: Iterable[Step], plan: Plan) -> list[Step]:
    """Permission rules have no names, so their steps become one with a count."""
    nameless = {change.setting.kind for change in plan.changes if not change.setting.name}
    found = []
    for step, count in collections.Counter(steps).items():
        what = step.what
        if what in nameless:
            what = f"1 {what}" if count == 1 else f"{count} {what}s"
        found.append(Step(step.action, what, step.detail))
    return found


def update_copies(copier: Copier, dry_run: bool) -> list[Step]:
    if not copier.items:
        return []
    try:
        if dry_run:
            plan = copier.plan()
            due = plan.due(guarded_too=True)
            is_busy = due and copier.sharing.unlocked_writers(copier.target)
            outcome = Outcome(pending=due) if is_busy else Outcome(made=due)
        else:
            plan, outcome = copier.update(guarded_too=True)
    except Refusal as refusal:
        return [Step("withheld", listed(copier.items), str(refusal))]
    return counted(copy_steps(copier, plan, outcome), plan)


def update(copier: Copier, dry_run: bool) -> list[Step]:
    """Everything that `ctl sync` does for one account."""
    steps = [] if copier.once else links.plan(copier.source, copier.target, copier.target.share)
    if not dry_run:
        links.make(steps)
    return steps + update_copies(copier, dry_run)


def upstream_first(copiers: list[Copier]) -> list[Copier]:
    """In this order, one pass takes a change to the end of a chain of accounts."""
    sources = {copier.target.key: copier.source.key for copier in copiers}

    def depth(copier: Copier) -> int:
        chain = [copier.target.key]
        while chain[-1] in sources and sources[chain[-1]] not in chain:
            chain.append(sources[chain[-1]])
        return len(chain)

    return sorted(copiers, key=depth)


def lacking(reader: Reader, source: Account, target: Account) -> list[Setting]:
    """The MCP servers and plugins that only the source has, and uses."""
    theirs, own = reader.settings(source), reader.settings(target)
    switched_off = {setting.follows for setting in theirs.values()}
    return [
        setting
        for key, setting in theirs.items()
        if setting.kind in (mcp.KIND, plugins.PLUGIN) and key not in own and key not in switched_off
    ]


def adding_command(
    source: Account, target: Account, items: Iterable[ShareItem], confirm: Iterable[str] = ()
) -> str:
    """An account shares with one other, so from any further one it can only be given a copy."""
    words = ["--share", ",".join(sorted(set(items)))]
    is_downstream = bool(source.share) and fold(source.source) == fold(target.name)
    if fold(source.name) != fold(target.source):
        words += ["--from", source.name]
        if target.share or is_downstream:
            words.append("--once")
    elif is_downstream:
        words.append("--once")
    for name in confirm:
        words += ["--confirm", name]
    return sync_command(target, *words)


def missing(reader: Reader, source: Account, target: Account) -> list[Step]:
    """What the target lacks because it does not share that item."""
    if {"mcp", "plugins"} <= set(target.share):
        return []
    try:
        found = lacking(reader, source, target)
    except Refusal as refusal:
        return [Step("withheld", "MCP servers and plugins", str(refusal))]
    steps = []
    for setting in found:
        if setting.item not in target.share:
            confirm = [setting.name] if setting.secret else []
            command = adding_command(source, target, [setting.item], confirm)
            steps.append(Step("missing", label(setting), command))
    return steps


def listed(names: Iterable[str]) -> str:
    """As in "a, b and c"."""
    words = list(dict.fromkeys(names))
    if len(words) > MOST_NAMED:
        words[MOST_NAMED - 1 :] = [f"{len(words) - MOST_NAMED + 1} more"]
    return " and ".join(filter(None, [", ".join(words[:-1]), *words[-1:]]))


def lacks(
    source: Account, target: Account, cwd: str | None, reader: Reader | None = None
) -> str | None:
    """What a session in `cwd` loses by moving, with the remedy. None for `cwd` means any session.

    It reads files, so the daemon calls it in a thread.
    """
    try:
        found = lacking(reader or Reader(), source, target)
    except (Refusal, OSError):
        return None
    if cwd:
        project = repositories.project_root(cwd)
        found = [setting for setting in found if setting.folder in (None, project)]
    parts = []
    for kind in mcp.KIND, plugins.PLUGIN:
        names = {setting.name: None for setting in found if setting.kind == kind}
        if names:
            parts.append(f"the {kind}{'s' if len(names) > 1 else ''} {listed(names)}")
    if not parts:
        return None
    command = adding_command(source, target, (setting.item for setting in found))
    return f"{target.name} lacks {', and '.join(parts)}. Run: {command}"
