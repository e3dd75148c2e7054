"""Gathering the facts for the choice of an account."""

import os
from collections.abc import Mapping

from msgspec import Struct
from msgspec.structs import replace

from controld import protocol
from controld.accounts import discovery
from controld.daemon import sessions
from controld.daemon.core import Core
from controld.model import STANDARD, Account, Binding, Invocation, Lineage
from controld.providers import PROVIDERS
from controld.providers.interface import Provider
from controld.rules import names, selection
from controld.rules.selection import Choice, Facts, Rule
from shim import Refusal


class Decision(Struct, frozen=True):
    choice: Choice
    cwd: str | None
    asked: bool  # The user has said something about this launch's account, so there may be noise.
    session: str | None = None
    rewrite: bool = False  # The call must name that session, or the CLI would open another.


def directory(cwd: str | None, env: Mapping[str, str], target: str | None = None) -> str | None:
    """The real working directory. One that was deleted is still where the shell says that it was."""
    if cwd is None and env.get("PWD", "").startswith("/"):
        cwd = os.path.realpath(env["PWD"])
    return (
        os.path.realpath(os.path.join(cwd or "/", target))
        if target and (cwd or target[0] == "/")
        else cwd
    )


def parent_account(core: Core, provider: str, lineage: Lineage) -> Account | None:
    registry, key = core.registry, lineage.accounts.get(lineage.provider)
    if lineage.provider == provider and key and key not in registry.by_key:
        raise Refusal(
            "the account of the launch that started this one is gone. Name another with TURNOUT_ACCOUNT."
        )
    namesake = registry.named(provider, registry.name_of(key) or "")
    return namesake or registry.by_key.get(lineage.accounts.get(provider, ""))


def account_in(core: Core, provider: Provider, value: str, cwd: str | None) -> Account | None:
    """The account in a dir that the caller chose, which need not be listed yet."""
    registry, real = core.registry, os.path.realpath(os.path.join(cwd or "/", value))
    account = Account(provider.name, "", real, real, value)
    if account.key in registry.by_key or not discovery.is_own(provider, real, registry.home):
        return registry.by_key.get(account.key)
    return replace(
        account,
        name=names.unused(discovery.wishes(provider, account), registry.accounts[provider.name]),
    )


def in_other_home(core: Core, env: Mapping[str, str]) -> bool:
    home = env.get("HOME") or core.registry.home
    return home != core.registry.home and os.path.realpath(home) != os.path.realpath(
        core.registry.home
    )


def soft_default(core: Core, provider: str, env: Mapping[str, str]) -> Rule | None:
    if text := env.get("TURNOUT_DEFAULT", "").strip():
        meant, name = names.split(text, PROVIDERS)
        holders = [each for each in PROVIDERS if core.registry.named(each, name)]
        # It stands in only where the provider has that account. One that nobody has is a slip, and gets refused.
        if not holders or (provider in holders and meant in (None, provider)):
            return Rule(Binding({provider: name}), "the default by TURNOUT_DEFAULT")
    binding = core.registry.records.value.tmux.get(env.get("TMUX", ""))
    return (
        Rule(binding, "this tmux session's default")
        if binding and provider in binding.accounts
        else None
    )


def gather(
    core: Core, provider: Provider, env: Mapping[str, str], cwd: str | None, at: str | None
) -> Facts:
    """`at`: the directory that the launch works in, where that is not its own `cwd`."""
    registry, lineage = core.registry, protocol.lineage(env)
    meant, named = names.split(env.get("TURNOUT_ACCOUNT", ""), PROVIDERS)
    named = named if meant in (None, provider.name) else ""
    value = registry.chosen_dir(provider, env)
    if at is None and registry.config.bindings and not named and not value:
        raise Refusal(
            "the working directory is gone, so its binding is unknown. Change to one that exists."
        )
    default = registry.config.defaults.get(provider.name)
    return Facts(
        provider.name,
        provider.label,
        registry.accounts[provider.name],
        registry.config.pools,
        named or None,
        provider.variable if value else None,
        account_in(core, provider, value, cwd) if value else None,
        binding=registry.bindings.nearest(at, provider.name) if at else None,
        parent=None if named or value else parent_account(core, provider.name, lineage),
        parent_chosen=lineage.chosen,
        soft_default=soft_default(core, provider.name, env),
        default=Rule(default, f"the {provider.label} default") if default else None,
    )


def with_session(
    core: Core, facts: Facts, call: Invocation, cwd: str | None, always: bool
) -> tuple[Facts, bool]:
    """Also says whether the call must be rewritten to name it. `always`: its id is needed even with one account."""
    copy, rewrite = None, False
    several = core.registry.has_several(facts.provider)
    if call.session and several and (held := sessions.holders(core, facts.provider, call.session)):
        copy = sessions.current(core, held)
        own = next((each for each in held if each.account == facts.environment_account), None)
        if facts.environment and not facts.named and (not own or own.inode == copy.inode):
            copy = None  # An alias works as it always did, unless it would open a stale copy.
    elif call.latest and (several or always):
        first = next(selection.candidates(facts))
        alone = first.chosen or bool(selection.select(facts).only)
        if first.account and (found := sessions.newest(core, first.account, call, cwd, alone)):
            copy, rewrite = found[0], found[1] or always
            if copy.account == first.account:
                return replace(facts, session=copy.session), rewrite
    if not copy:
        return replace(facts, session=call.session), rewrite
    return replace(facts, session=copy.session, session_account=copy.account), rewrite


def decide(
    core: Core,
    provider: Provider,
    call: Invocation,
    request: protocol.Request,
    guarded: bool = False,
) -> Decision:
    env = request.env
    cwd = directory(request.cwd, env, call.cwd)
    facts, rewrite = gather(core, provider, env, request.cwd, cwd), False
    if call.session or call.latest:
        facts, rewrite = with_session(core, facts, call, cwd, guarded)
    choice = selection.select(facts)
    bound = bool(facts.binding and choice.account and facts.binding.binding.names(choice.account))
    if (
        choice.account
        and choice.account.value is None
        and choice.origin != "environment"
        and in_other_home(core, env)
    ):
        # With its variable unset, the CLI would open the dir in that other home.
        if choice.origin != "standard" or choice.only or env.get(provider.variable):
            raise Refusal(
                f"{STANDARD} ({choice.why}) cannot be reached while HOME is {env['HOME']}. Set HOME back."
            )
        choice = Choice(None, "environment", "chosen by HOME", chosen=True)
    asked = choice.origin in ("named", "directory") or bool(choice.only)
    if call.kind != "command" and (override := provider.arguments.override(call, env)):
        pooled = choice.account is not None and choice.account.key in core.registry.pools
        choice = selection.overridden(choice, override, pooled, bound)
    if call.kind != "command" and choice.account and cwd:
        args = request.args if isinstance(request, protocol.LaunchRequest) else ()
        if settings := provider.outranking(choice.account, args, cwd):
            choice = selection.outranked(choice, choice.account.name, settings)
    return Decision(choice, cwd, asked, facts.session, rewrite)


def permit(core: Core, target: Account, cwd: str | None, env: Mapping[str, str]) -> None:
    """A strict rule where a session lives holds for its moves too."""
    facts = gather(core, PROVIDERS[target.provider], {"TMUX": env.get("TMUX", "")}, cwd, cwd or "/")
    selection.strict_rule(facts, target, "asked for")
