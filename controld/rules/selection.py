"""Which account a launch gets. The first origin that applies wins."""

from collections.abc import Iterator

from msgspec import Struct
from msgspec.structs import replace

from controld.model import STANDARD, Account, Binding, Origin, Override, Pool
from controld.rules import names
from controld.spelling import fold, quote
from shim import Refusal


class ProviderNotAllowed(Refusal):
    """A strict binding names accounts of the other provider only."""


class Rule(Struct, frozen=True):
    """A binding or a default that applies here, and how to say so."""

    binding: Binding
    why: str


class Facts(Struct, frozen=True):
    provider: str
    label: str
    accounts: dict[str, Account]  # By folded name.
    pools: dict[str, Pool] = {}  # By folded name.
    named: str | None = None
    environment: str | None = None  # The variable by which the caller chose a dir.
    environment_account: Account | None = None  # None where that dir is no account.
    session: str | None = None
    session_account: Account | None = None
    binding: Rule | None = None
    parent: Account | None = None
    parent_chosen: bool = False
    soft_default: Rule | None = None  # TURNOUT_DEFAULT, or the tmux session's.
    default: Rule | None = None


class Choice(Struct, frozen=True):
    account: Account | None
    origin: Origin
    why: str
    chosen: bool = False  # The user picked this very account, so it never moves by itself.
    only: str | None = None  # The strict rule that applies.
    pinned: bool = False  # That rule allows this account alone, and not a whole pool.
    drop: tuple[str, ...] = ()  # Variables that would outrank the login.
    note: str | None = None
    # Where a key pays and so no account does, the account whose dir the CLI gets all the same.
    host: Account | None = None


def lookup(facts: Facts, name: str, why: str) -> Account:
    if account := facts.accounts.get(fold(name)):
        return account
    known = names.listing(facts.accounts.values())
    raise Refusal(f'no {facts.label} account "{name}" ({why}). Accounts: {known}.')


def pool_members(facts: Facts, name: str) -> tuple[str, ...]:
    """Nothing, unless the name is that of a pool with accounts of this provider."""
    pool = facts.pools.get(fold(name))
    if not pool or fold(name) in facts.accounts:
        return ()
    return pool.members.get(facts.provider, ())


def admits(facts: Facts, rule: Rule, account: Account | None) -> bool:
    """Whether the rule names this account, or a pool that has it."""
    name = rule.binding.accounts.get(facts.provider, "")
    allowed = pool_members(facts, name) or (name,)
    return account is not None and fold(account.name) in map(fold, allowed)


def by_name(facts: Facts, name: str) -> Choice:
    why = "named by TURNOUT_ACCOUNT"
    if fold(name) == names.DEFAULT:
        name = facts.default.binding.accounts[facts.provider] if facts.default else STANDARD
    members = pool_members(facts, name)
    if not members:
        return Choice(lookup(facts, name, why), "named", why, chosen=True)
    why = f"pool {facts.pools[fold(name)].name}, {why}"
    if facts.session_account and fold(facts.session_account.name) in map(fold, members):
        return Choice(facts.session_account, "named", why)
    return Choice(lookup(facts, members[0], why), "named", why)


def by_rule(facts: Facts, rule: Rule | None, origin: Origin) -> Iterator[Choice]:
    if not rule or facts.provider not in rule.binding.accounts:
        return
    name = rule.binding.accounts[facts.provider]
    members = pool_members(facts, name)
    why = f"pool {name}, {rule.why}" if members else rule.why
    yield Choice(lookup(facts, members[0] if members else name, why), origin, why)


def candidates(facts: Facts) -> Iterator[Choice]:
    parent = "the account of the launch that started this one"
    if facts.named:
        yield by_name(facts, facts.named)
    if facts.environment:
        yield Choice(
            facts.environment_account, "environment", f"chosen by {facts.environment}", chosen=True
        )
    if facts.session_account:
        yield Choice(facts.session_account, "session", f"it has session {facts.session}")
    if facts.parent and facts.parent_chosen:
        yield Choice(facts.parent, "parent", parent, chosen=True)
    yield from by_rule(facts, facts.binding, "directory")
    if facts.parent:
        yield Choice(facts.parent, "parent", parent)
    yield from by_rule(facts, facts.soft_default, "default")
    yield from by_rule(facts, facts.default, "default")
    yield Choice(facts.accounts[STANDARD], "standard", "the standard account")


def strict_rules(facts: Facts) -> list[Rule]:
    rules = facts.default, facts.soft_default, facts.binding
    return [rule for rule in rules if rule and rule.binding.strict]


def strict_rule(facts: Facts, account: Account | None, why: str) -> str | None:
    """Refuses an account that a strict rule forbids. Returns the rule that allows it, if any."""
    only = None
    for rule in strict_rules(facts):
        only = f"strictly {rule.why}"
        name = rule.binding.accounts.get(facts.provider)
        if not name:
            raise ProviderNotAllowed(
                f"no {facts.label} account is allowed here ({only}). "
                "Add one with: ctl bind --strict NAME DIR"
            )
        if admits(facts, rule, account):
            continue
        allowed = (
            f"pool {name}" if pool_members(facts, name) else lookup(facts, name, rule.why).name
        )
        refused = account.name if account else "another dir"
        raise Refusal(
            f"only {allowed} is allowed here ({only}), not {refused} ({why}). "
            f"Use {name}, or lift --strict."
        )
    return only


def select(facts: Facts) -> Choice:
    choice = next(candidates(facts))
    owner = facts.session_account
    if owner and choice.account and choice.account != owner:
        raise Refusal(
            f"session {facts.session} is on {owner.name}, not {choice.account.name} "
            f"({choice.why}). To take it along, "
            f"run: ctl move {facts.session} {quote(choice.account.name)}"
        )
    only = strict_rule(facts, choice.account, choice.why)
    if not only:
        return choice
    named = [rule.binding.accounts[facts.provider] for rule in strict_rules(facts)]
    return replace(choice, only=only, pinned=not all(pool_members(facts, name) for name in named))


def overridden(choice: Choice, override: Override, pooled: bool, bound: bool) -> Choice:
    """What a key, a token or another service does to a choice."""
    causes = ", ".join(override.causes)
    name = choice.account.name if choice.account else None
    if override.elsewhere and (choice.origin == "named" or choice.only):
        raise Refusal(
            f"{causes} would send this launch past {name} ({choice.only or choice.why}). "
            "Run it without that."
        )
    deliberate = choice.origin in ("named", "directory") or (
        choice.origin == "parent" and choice.chosen
    )
    if name and not override.elsewhere and (deliberate or choice.only or pooled or bound):
        note = f"ignoring {causes}: this launch is on {name} ({choice.why})"
        return replace(choice, drop=override.causes, note=note)
    return Choice(
        None,
        "override",
        f"set by {causes}",
        note=f"this launch uses {causes}, and none of your accounts",
        # If the CLI turns the key down, it falls back to the login in the dir that it was given.
        host=None if override.elsewhere else choice.account,
    )


def outranked(choice: Choice, name: str, settings: list[str]) -> Choice:
    """A key in a settings file cannot be dropped, so it pays. The launch keeps its dir."""
    causes = ", ".join(settings)
    if choice.origin == "named" or choice.only:
        raise Refusal(
            f"{causes} would send this launch past {name} ({choice.only or choice.why}). "
            "Remove it there."
        )
    note = f"this launch uses {causes}, and not the login of {name}"
    return Choice(
        None, "override", f"set by {causes}", drop=choice.drop, note=note, host=choice.account
    )
