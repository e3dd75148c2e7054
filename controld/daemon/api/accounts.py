"""The answers about accounts: which one a launch would get, what a name means, and the list."""

from controld.accounts import logins
from controld.accounts.registry import Registry
from controld.daemon.placement.placer import Placer, config_dir
from controld.daemon.placement.plans import Planner
from controld.daemon.runtime import Runtime
from controld.daemon.usage.prober import FIRST_READING, Prober
from controld.model import Account, Invocation, SignInState
from controld.protocol import LaunchRequest, ListRequest, Reply, ResolveRequest, WhichRequest
from controld.providers import PROVIDERS, provider_named
from controld.providers.interface import Provider
from controld.rules import names
from controld.spelling import fold
from shim import Refusal


class AccountReports:
    def __init__(
        self, runtime: Runtime, registry: Registry, placer: Placer, planner: Planner, prober: Prober
    ) -> None:
        self._runtime, self._registry, self._placer = runtime, registry, placer
        self._planner, self._prober = planner, prober

    async def which(self, request: WhichRequest) -> Reply:
        if request.provider:
            return await self._which_for(request, provider_named(request.provider))
        rows = []
        for provider in PROVIDERS.values():
            try:
                rows.append(await self._which_for(request, provider))
            except Refusal as refusal:
                rows.append({"provider": provider.name, "refused": str(refusal)})
        return {"providers": rows}

    async def _which_for(self, request: WhichRequest, provider: Provider) -> Reply:
        launch = LaunchRequest(
            provider=provider.name, pid=request.pid, cwd=request.cwd, env=request.env
        )
        placement = await self._placer.place(launch, Invocation("headless"))
        choice, fallback = placement.selected.choice, None
        account = choice.account
        if account:
            decision = await self._placer.decide(placement, account)
            if decision.problem and decision.replacement:
                account, fallback = decision.replacement, placement.describe(decision.problem)
        unknown_room = dict.fromkeys(["room", "no_room", "no_room_until"])
        try:
            binary = self._planner.find_binary(launch)
        except Refusal:
            binary = None
        return {
            "provider": provider.name,
            "account": account and account.name,
            "origin": choice.origin,
            "dir": account.dir if account else config_dir(placement),
            "binary": binary,
            "why": choice.why,
            "strict": bool(choice.only),
            "fallback": fallback,
            "colour": account and account.colour,
        } | (self._placer.room(placement, account) if account else unknown_room)

    async def resolve(self, request: ResolveRequest) -> Reply:
        """For `ctl run`: the value for TURNOUT_ACCOUNT, and the CLIs' own variables."""
        registry = self._registry
        pools = registry.pool_providers(request.account)
        if pools:
            name = request.account
            chosen = [registry.behind(provider, pool)[0] for provider, pool in pools.items()]
        else:
            chosen = registry.resolve(request.account)
            if len({fold(account.name) for account in chosen}) > 1:
                name = names.DEFAULT  # That word means another account for each provider.
            else:
                name = chosen[0].full_name if ":" in request.account else chosen[0].name
        env = {PROVIDERS[account.provider].variable: account.value for account in chosen}
        return {"account": name, "env": env, "providers": list(PROVIDERS)}

    async def listing(self, request: ListRequest) -> Reply:
        registry, paced = self._registry, self._runtime.paced
        unknown = [
            account
            async for account in paced(registry.all())
            if self._prober.was_never_probed(account) and logins.needs_check(registry, account)
        ]
        await self._prober.refresh(unknown, FIRST_READING)
        states = {
            each: logins.sign_in_state(registry, each) async for each in paced(registry.all())
        }
        twins = logins.twins({account: state.identity for account, state in states.items()})
        return {"accounts": [self._row(each, state, twins[each]) for each, state in states.items()]}

    def _row(self, account: Account, sign_in: SignInState, twins: list[str]) -> Reply:
        who, pool = sign_in.identity, self._registry.pools.get(account.key)
        return {
            "provider": account.provider,
            "name": account.name,
            "dir": account.dir,
            "email": who.email,
            "organization": who.organization,
            "plan": who.plan,
            "signed_in": sign_in.signed_in,
            "default": self._registry.is_default(account),
            "pool": pool.name if pool and not sign_in.changed else None,
            "same_login_as": twins,
            "adopted": self._registry.adopted(account),
            "login_changed": sign_in.changed,
            "fault": sign_in.fault,
            "colour": account.colour,
        }
