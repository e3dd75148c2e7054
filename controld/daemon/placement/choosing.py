"""Gathering the facts from which the rules choose a launch's account."""

import os
from collections.abc import Mapping, Sequence

from msgspec import Struct
from msgspec.structs import replace

from controld import protocol
from controld.accounts import discovery, lineages
from controld.accounts.registry import Registry
from controld.daemon.sessions.index import SessionIndex
from controld.model import STANDARD, Account, Binding, Invocation, Lineage
from controld.providers import PROVIDERS
from controld.providers.interface import Provider
from controld.rules import names, selection
from controld.rules.selection import Choice, Facts, Rule
from shim import Refusal


class Selected(Struct, frozen=True):
    """The account that the rules give a launch, before any fallback."""

    choice: Choice
    cwd: str | None
    deliberate: bool  # The user named or bound it, and so expects to hear of anything unusual.
    session: str | None = None  # The one that the launch resumes.
    callers_dir: bool = False  # The caller chose the config dir, so its spelling is kept.
    must_name_session: bool = False  # Left to itself, the CLI might open another.


def working_directory(
    cwd: str | None, env: Mapping[str, str], change_to: str | None = None
) -> str | None:
    """The real path. A directory that was deleted is still where the shell says that it was."""
    if cwd is None and env.get("PWD", "").startswith("/"):
        cwd = os.path.realpath(env["PWD"])
    if change_to and (cwd or os.path.isabs(change_to)):
        return os.path.realpath(os.path.join(cwd or "/", change_to))
    return cwd


def parent_account(registry: Registry, provider: str, lineage: Lineage) -> Account | None:
    """The account of the launch that started this one, or its namesake at this provider."""
    key = lineage.accounts.get(lineage.provider)
    if lineage.provider == provider and key and key not in registry.by_key:
        cause = "the account of the launch that started this one is gone."
        raise Refusal(f"{cause} Name another with TURNOUT_ACCOUNT.")
    namesake = registry.named(provider, registry.name_of(key) or "")
    return namesake or registry.by_key.get(lineage.accounts.get(provider, ""))


def account_in(
    registry: Registry, provider: Provider, value: str, cwd: str | None
) -> Account | None:
    """The account in a dir that the caller chose, which need not be listed yet."""
    real = os.path.realpath(os.path.join(cwd or "/", value))
    account = Account(provider.name, "", real, real, value)
    if account.key in registry.by_key or not discovery.is_own(provider, real, registry.home):
        return registry.by_key.get(account.key)
    name = names.unused(discovery.wishes(provider, account), registry.accounts[provider.name])
    return replace(account, name=name)


def soft_default(registry: Registry, provider: str, env: Mapping[str, str]) -> Rule | None:
    """The default that TURNOUT_DEFAULT or the tmux session gives."""
    if text := env.get("TURNOUT_DEFAULT", "").strip():
        meant, name = names.split(text, PROVIDERS)
        holders = [each for each in PROVIDERS if registry.behind(each, name)]
        # It applies where the provider has that account. A name that nobody has gets refused.
        if not holders or (provider in holders and meant in (None, provider)):
            return Rule(Binding({provider: name}), "the default by TURNOUT_DEFAULT")
    binding = registry.records.value.tmux.get(env.get("TMUX", ""))
    if binding and provider in binding.accounts:
        return Rule(binding, "this tmux session's default")
    return None


def gather_facts(
    registry: Registry,
    provider: Provider,
    caller: protocol.Request,
    cwd: str | None,
) -> Facts:
    """`cwd` is where the launch works, which a flag can make differ from the caller's."""
    env = caller.env
    lineage = lineages.inherited(env, caller.pid)
    meant, named = names.split(env.get("TURNOUT_ACCOUNT", ""), PROVIDERS)
    if meant not in (None, provider.name):
        named = ""
    value = registry.chosen_dir(provider, env)
    if value and value.startswith("~") and not named:
        raise Refusal(
            f"{provider.variable} begins with a ~ that the shell did not expand, "
            'so the CLI would make a folder called "~" here. Write $HOME in its place.'
        )
    if cwd is None and registry.config.bindings and not named and not value:
        cause = "the working directory is gone, so its binding is unknown."
        raise Refusal(f"{cause} Change to one that exists.")
    default = registry.config.defaults.get(provider.name)
    return Facts(
        provider.name,
        provider.label,
        registry.accounts[provider.name],
        registry.config.pools,
        named=named or None,
        environment=provider.variable if value else None,
        environment_account=account_in(registry, provider, value, caller.cwd) if value else None,
        binding=registry.bindings.nearest(cwd, provider.name) if cwd else None,
        parent=None if named or value else parent_account(registry, provider.name, lineage),
        parent_chosen=lineage.chosen,
        soft_default=soft_default(registry, provider.name, env),
        default=Rule(default, f"the {provider.label} default") if default else None,
    )


def check_allowed(
    registry: Registry, target: Account, cwd: str | None, env: Mapping[str, str]
) -> None:
    """A strict rule in a session's directory holds for its moves too."""
    caller = protocol.Request(cwd=cwd, env={"TMUX": env.get("TMUX", "")})
    facts = gather_facts(registry, PROVIDERS[target.provider], caller, cwd or "/")
    selection.strict_rule(facts, target, "asked for")


class Chooser:
    def __init__(self, registry: Registry, sessions: SessionIndex) -> None:
        self._registry, self._sessions = registry, sessions

    async def select(
        self,
        provider: Provider,
        call: Invocation,
        request: protocol.Request,
        args: Sequence[str] = (),
        needs_session_id: bool = False,
    ) -> Selected:
        """`needs_session_id`: find out what `--continue` means even with only one account."""
        env, several = request.env, self._registry.has_several(provider.name)
        cwd = working_directory(request.cwd, env, call.cwd)
        facts, must_name = gather_facts(self._registry, provider, request, cwd), False
        if call.session:
            facts = replace(facts, session=call.session)
            if several:
                facts = await self._with_holder(facts, call.session, cwd)
        elif call.agent and not facts.environment:
            facts = self._with_agent(facts, call.agent)
        elif call.latest and (several or needs_session_id):
            facts, must_name = await self._with_latest(facts, call, cwd)
            must_name |= needs_session_id and facts.session is not None
        choice = self._in_callers_home(provider, selection.select(facts), env)
        deliberate = choice.origin in ("named", "directory") or bool(choice.only)
        callers_dir = choice.origin == "environment"
        if call.kind != "command":
            choice = self._with_other_credentials(provider, call, facts, choice, env, args, cwd)
        return Selected(choice, cwd, deliberate, facts.session, callers_dir, must_name)

    def _with_agent(self, facts: Facts, agent: str) -> Facts:
        """Where several accounts know the id, the other rules choose as usual."""
        kept = PROVIDERS[facts.provider].sessions
        holders = [each for each in facts.accounts.values() if kept.has_had_agents(each, agent)]
        if len(holders) != 1:
            return facts
        return replace(facts, session=agent, session_account=holders[0])

    async def _with_holder(self, facts: Facts, session: str, cwd: str | None) -> Facts:
        found = await self._sessions.look_up(facts.provider, session, cwd)
        if not found:
            return facts
        current, held = found
        if facts.environment and not facts.named:
            # An alias that sets the dir works as it always did, unless it would open a stale copy.
            own = next((copy for copy in held if copy.account == facts.environment_account), None)
            if not own or own.inode == current.inode:
                return facts
        return replace(facts, session_account=current.account)

    async def _with_latest(
        self, facts: Facts, call: Invocation, cwd: str | None
    ) -> tuple[Facts, bool]:
        """Also returns whether the command line must name the session."""
        first = next(selection.candidates(facts))
        stands_alone = first.chosen or selection.select(facts).pinned
        if not first.account:
            return facts, False
        pool = None if stands_alone else self._registry.pools.get(first.account.key)
        reach = self._registry.members(pool, facts.provider) if pool else [first.account]
        latest = await self._sessions.latest(first.account, reach, call, cwd)
        if not latest:
            return facts, False
        holder = latest.copy.account if latest.copy.account != first.account else None
        return replace(facts, session=latest.copy.session, session_account=holder), latest.must_name

    def _in_callers_home(
        self, provider: Provider, choice: Choice, env: Mapping[str, str]
    ) -> Choice:
        """With its variable unset, a CLI opens the dir in whatever HOME the caller has."""
        if not choice.account or choice.account.value is not None or choice.origin == "environment":
            return choice
        ours = self._registry.home
        home = env.get("HOME") or ours
        if home == ours or os.path.realpath(home) == os.path.realpath(ours):
            return choice
        if choice.origin != "standard" or choice.only or env.get(provider.variable):
            cause = f"{STANDARD} ({choice.why}) cannot be reached while HOME is {home}."
            raise Refusal(f"{cause} Set HOME back.")
        return Choice(None, "environment", "chosen by HOME", chosen=True)

    def _with_other_credentials(
        self,
        provider: Provider,
        call: Invocation,
        facts: Facts,
        choice: Choice,
        env: Mapping[str, str],
        args: Sequence[str],
        cwd: str | None,
    ) -> Choice:
        """A key in the environment or in a settings file outranks the account's login."""
        account = choice.account
        if override := provider.keys.in_environment(call, env):
            pooled = account is not None and account.key in self._registry.pools
            bound = bool(facts.binding and selection.admits(facts, facts.binding, account))
            choice = selection.overridden(choice, override, pooled, bound)
        if (
            choice.account
            and cwd
            and (settings := provider.keys.in_settings(choice.account, args, cwd))
        ):
            # A key in settings that are shared is another account's, and so never pays here.
            if hazard := provider.profile.hazard(choice.account):
                raise Refusal(hazard)
            choice = selection.outranked(choice, choice.account.name, settings)
        return choice
