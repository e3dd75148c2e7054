"""Asking Codex's app server for the login, the limits and the models. No thread is started."""

import os

from controld.model import Account, Identity, ProbeResult, Reading, login_of
from controld.providers import decoding
from controld.providers.codex import windows
from controld.providers.interface import Json
from shim import VERSION

INITIALIZE, ACCOUNT, LIMITS, MODELS = 1, 2, 3, 4  # The ids of the requests.


def question() -> tuple[list[str], dict[str, str], list[Json]]:
    messages: list[Json] = [
        {
            "id": INITIALIZE,
            "method": "initialize",
            "params": {"clientInfo": {"name": "turnout", "version": VERSION}},
        },
        {"method": "initialized"},
        {"id": ACCOUNT, "method": "account/read", "params": {"refreshToken": False}},
        {
            "id": LIMITS,
            "method": "account/rateLimits/read",
            "params": {"excludeResetCreditDetails": True},
        },
        {"id": MODELS, "method": "model/list", "params": {"includeHidden": True}},
    ]
    return ["--disable", "plugins", "--disable", "apps", "app-server"], {}, messages


def offered_models(models: Json) -> tuple[str, ...]:
    """Empty, which means unknown, if the list goes on over further pages."""
    if models.get("nextCursor"):
        return ()
    entries = decoding.sequence(models, "data")
    names = (decoding.text(entry, key) for entry in entries for key in ("id", "model"))
    return tuple(dict.fromkeys(filter(None, names)))


def figures(limits: Json, models: Json, at: float) -> Reading:
    ordinary = windows.snake_case(limits.get("rateLimits"))
    by_id = decoding.mapping(limits, "rateLimitsByLimitId").values()
    snapshots = [*map(windows.snake_case, by_id), ordinary]
    found = {window.name: window for snapshot in snapshots for window in windows.of(snapshot)}
    # This covers included usage only. Where a plan includes none, it is null.
    allowed = decoding.flag(limits, "ordinaryUsageAllowed")
    if allowed is None and windows.workspace_stopped(ordinary):
        allowed = False
    return Reading(
        at,
        tuple(found.values()),
        complete=True,
        allowed=allowed,
        extra=bool(windows.paid_room(ordinary)),
        models=offered_models(models),
    )


def identity(who: Json, limits: Json) -> Identity:
    workspace = decoding.text(limits, "accountId")
    workspace = workspace or decoding.text(who, "workspaceRouting", "chatgptAccountId")
    return Identity(
        login=login_of(decoding.text(who, "userId"), workspace) if workspace else None,
        email=decoding.text(who, "account", "email"),
        organization=decoding.text(who, "account", "workspaceName"),
        plan=decoding.text(who, "account", "planType"),
    )


def answer(account: Account, messages: list[Json], asked_at: float) -> ProbeResult | None:
    """What the messages so far say, or None if a reply is still missing."""
    results = {
        decoding.number(message, "id"): decoding.mapping(message, "result")
        for message in messages
        if "method" not in message
    }
    if not results.keys() >= {ACCOUNT, LIMITS, MODELS}:
        return None
    who, limits = results[ACCOUNT], results[LIMITS]
    home = decoding.text(results.get(INITIALIZE), "codexHome")
    if home and home.isprintable() and os.path.realpath(home) != account.real:
        return ProbeResult(error="another tool's shim gave Codex another dir")
    if not who:
        return ProbeResult(error="Codex could not reach its service")
    if who.get("account") is None:
        return ProbeResult(signed_in=who.get("requiresOpenaiAuth") is False)
    if decoding.text(who, "account", "type") != "chatgpt":
        return ProbeResult(True, Identity(plan="API key"))
    if not limits:
        return ProbeResult(identity=identity(who, limits), error="Codex got no figures")
    return ProbeResult(True, identity(who, limits), figures(limits, results[MODELS], asked_at))
