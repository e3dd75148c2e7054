"""Asking Codex's app server who is signed in, and for the limits and the models. It starts no thread."""

import os

from controld.model import Account, Identity, ProbeResult, Reading, login_of
from controld.providers import decoding
from controld.providers.codex import windows
from controld.providers.interface import Json
from shim import VERSION

ACCOUNT, LIMITS, MODELS = 2, 3, 4


def question() -> tuple[list[str], dict[str, str], list[Json]]:
    messages: list[Json] = [
        {
            "id": 1,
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


def figures(limits: Json, models: Json, at: float) -> Reading:
    main = windows.snake(limits.get("rateLimits"))
    snapshots = [
        *map(windows.snake, decoding.mapping(limits, "rateLimitsByLimitId").values()),
        main,
    ]
    found = {window.name: window for snapshot in snapshots for window in windows.of(snapshot)}
    names = [
        decoding.text(entry, key)
        for entry in decoding.sequence(models, "data")
        for key in ("id", "model")
    ]
    offered = tuple(dict.fromkeys(filter(None, names))) if not models.get("nextCursor") else ()
    allowed = decoding.flag(limits, "ordinaryUsageAllowed")
    return Reading(
        at, tuple(found.values()), True, allowed, bool(windows.has_credit(main)), offered
    )


def answer(account: Account, messages: list[Json], asked_at: float) -> ProbeResult | None:
    replies = {
        decoding.number(message, "id"): message for message in messages if "method" not in message
    }
    if not replies.keys() >= {ACCOUNT, LIMITS, MODELS}:
        return None
    who, limits, models = (
        decoding.mapping(replies[key], "result") for key in (ACCOUNT, LIMITS, MODELS)
    )
    home = decoding.text(replies.get(1), "result", "codexHome")
    if home and home.isprintable() and os.path.realpath(home) != account.real:
        return ProbeResult(error="another tool's shim gave Codex another dir")
    if not who:
        return ProbeResult(error="Codex could not reach its service")
    if who.get("account") is None:
        return ProbeResult(signed_in=who.get("requiresOpenaiAuth") is False)
    if decoding.text(who, "account", "type") != "chatgpt":
        return ProbeResult(True, Identity(plan="API key"))
    user = decoding.text(who, "userId")
    workspace = decoding.text(limits, "accountId") or decoding.text(
        who, "workspaceRouting", "chatgptAccountId"
    )
    details = (decoding.text(who, "account", key) for key in ("email", "workspaceName", "planType"))
    identity = Identity(login_of(user, workspace) if workspace else None, *details)
    if not limits:
        return ProbeResult(identity=identity, error="Codex got no figures")
    return ProbeResult(True, identity, figures(limits, models, asked_at))
