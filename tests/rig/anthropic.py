"""Anthropic's side: made-up Claude logins and the endpoints that the CLI calls."""

import json
import time
import uuid
from datetime import UTC, datetime

from .backend import Backend, Turn
from .proxy import Response

SCOPES = [
    "user:inference",
    "user:profile",
    "user:sessions:claude_code",
    "user:mcp_servers",
    "user:file_upload",
]
TIERS = {"max": "default_claude_max_20x", "pro": "default_claude_ai"}
DISABLED_REASONS = {"capped": "org_level_disabled_until", "empty": "out_of_credits"}


def plan_of(account):
    return account.plan or "max"


def identifier(kind, name):
    return str(uuid.uuid5(uuid.NAMESPACE_DNS, f"{kind}.{name}.example.test"))


def failure(status, kind, message, headers=None):
    return Response(
        status, {"type": "error", "error": {"type": kind, "message": message}}, headers or {}
    )


def blocks_of(message):
    content = message["content"]
    return [{"type": "text", "text": content}] if isinstance(content, str) else content


class Anthropic(Backend):
    hosts = ("anthropic.com", "claude.com", "claude.ai")

    def sign_in(self, directory, name, trusted=(), lifetime=30 * 86400):
        directory.mkdir(parents=True, exist_ok=True)
        plan = plan_of(self.accounts[name])
        oauth = {
            "accessToken": f"sk-ant-oat01-fake-{name}",
            "refreshToken": f"sk-ant-ort01-fake-{name}.{self.accounts[name].refreshes}",
            "expiresAt": int((time.time() + lifetime) * 1000),
            "scopes": SCOPES,
            "subscriptionType": plan,
            "rateLimitTier": TIERS.get(plan),
        }
        (directory / ".credentials.json").write_text(json.dumps({"claudeAiOauth": oauth}))
        (directory / ".credentials.json").chmod(0o600)
        profile = {
            "hasCompletedOnboarding": True,
            "oauthAccount": {
                "accountUuid": identifier("account", name),
                "emailAddress": f"{name}@example.test",
                "organizationUuid": identifier("org", name),
                "organizationName": f"{name} org",
            },
            "projects": {str(folder): {"hasTrustDialogAccepted": True} for folder in trusted},
        }
        beside = directory.parent if directory.name == ".claude" else directory
        (beside / ".claude.json").write_text(json.dumps(profile))

    def account_of(self, request):
        if key := request.headers.get("x-api-key"):
            return f"key:{key}"
        return request.bearer.rpartition("-fake-")[2]

    def route(self, request, name, account):
        if request.path == "/v1/oauth/token":
            return self.token(request.body)
        if account.mode == "revoked":
            return failure(401, "authentication_error", "OAuth token has expired.")
        match request.path:
            case "/v1/messages":
                turn = Turn(request.at, name, request.body, self.prompt(request.body))
                # Requests without tools are titles, and the quota check of each terminal start.
                if request.body.get("tools"):
                    self.turns.append(turn)
                response = self.message(turn, account)
                turn.status = response.status
                return response
            case "/v1/messages/count_tokens":
                return Response(200, {"input_tokens": 10})
            case "/api/oauth/usage":
                return self.usage(account.as_reported())
            case "/api/oauth/profile":
                person = {
                    "uuid": identifier("account", name),
                    "email": f"{name}@example.test",
                    "display_name": name,
                }
                organization = {
                    "uuid": identifier("org", name),
                    "name": f"{name} org",
                    "organization_type": f"claude_{plan_of(account)}",
                    "rate_limit_tier": TIERS.get(plan_of(account)),
                    "billing_type": "stripe_subscription",
                }
                return Response(200, {"account": person, "organization": organization})
            case "/api/oauth/claude_cli/roles":
                return Response(
                    200, {"organization_role": "admin", "organization_name": f"{name} org"}
                )
        if request.path.endswith("/hello") or "event_logging" in request.path:
            return Response()
        return failure(404, "not_found_error", "not mocked")

    def token(self, body):
        """The code that is pasted at sign-in is the account's name."""
        name = body.get("code") or self.refresh(body["refresh_token"])
        if name is None:
            return Response(400, {"error": "invalid_grant"})
        grant = {
            "token_type": "Bearer",
            "access_token": f"sk-ant-oat01-fake-{name}",
            "refresh_token": f"sk-ant-ort01-fake-{name}.{self.accounts[name].refreshes}",
            "expires_in": 28800,
            "scope": " ".join(SCOPES),
            "account": {
                "uuid": identifier("account", name),
                "email_address": f"{name}@example.test",
            },
            "organization": {"uuid": identifier("org", name), "name": f"{name} org"},
        }
        return Response(200, grant)

    def usage(self, account):
        if account.usage_status != 200:
            return failure(account.usage_status, "rate_limit_error", "Rate limited.")
        extra = self.extra_usage(account)
        if account.metered:
            return Response(200, {"five_hour": None, "seven_day": None, "extra_usage": extra})
        short, week = (
            {"utilization": used, "resets_at": datetime.fromtimestamp(reset, UTC).isoformat()}
            for used, reset in account.windows()
        )
        fable_full = account.mode == "fable_limit"
        fable = {"model": {"id": None, "display_name": "Fable"}, "surface": None}
        rows = [
            ("session", short, None),
            ("weekly_all", week, None),
            ("weekly_scoped", week | {"utilization": 100 if fable_full else 12}, fable),
        ]
        body = {
            "five_hour": short,
            "seven_day": week,
            "seven_day_opus": week | {"utilization": 100}
            if account.mode == "model_limit"
            else None,
            "limits": [
                {
                    "kind": kind,
                    "group": kind.split("_")[0],
                    "percent": window["utilization"],
                    "severity": "normal",
                    "resets_at": window["resets_at"],
                    "scope": scope,
                    "is_active": False,
                }
                for kind, window, scope in rows
            ],
            "extra_usage": extra,
        }
        return Response(200, body)

    @staticmethod
    def extra_usage(account):
        used = 5000 if account.paid == "capped" else 500
        extra = {
            "is_enabled": True,
            "monthly_limit": 5000,
            "used_credits": used,
            "utilization": used / 50,
        }
        if not (account.extra or account.metered):
            return dict.fromkeys(extra) | {"is_enabled": False}
        if account.paid == "empty":
            return extra | {"is_enabled": False, "disabled_reason": "out_of_credits"}
        return extra

    @staticmethod
    def prompt(body):
        last = next(
            (
                message
                for message in reversed(body.get("messages", []))
                if message["role"] == "user"
            ),
            None,
        )
        return (
            "\n".join(block.get("text", f"<{block['type']}>") for block in blocks_of(last))
            if last
            else ""
        )

    def message(self, turn, account):
        signatures = {
            b.get("signature") for m in turn.body.get("messages", []) for b in blocks_of(m)
        }
        match account.mode:
            case "overloaded":
                return failure(529, "overloaded_error", "Overloaded")
            case "throttled":
                return failure(429, "rate_limit_error", "Too many requests")
            case "billing":
                return failure(
                    400,
                    "invalid_request_error",
                    "Your credit balance is too low to access the API.",
                )
            case "foreign" if (
                signatures - {None, f"signed-{turn.account}"} or "Continue." in turn.prompt
            ):
                return failure(
                    400,
                    "invalid_request_error",
                    "messages.1.content.0: Invalid `signature` in `thinking` block",
                )
        limits = self.limit_headers(account, turn.body.get("model", ""))
        headers = {f"anthropic-ratelimit-unified-{key}": value for key, value in limits.items()}
        if turn.account.startswith("key:"):  # A Console key has no plan, so none of its headers.
            headers = {}
        if limits["status"] == "rejected" and not account.can_pay:
            headers["x-should-retry"] = "true"
            if "reset" in limits:
                headers["retry-after"] = max(1, limits["reset"] - int(time.time()))
            return failure(
                429,
                "rate_limit_error",
                "This request would exceed your account's rate limit.",
                headers,
            )
        return self.reply(turn, headers)

    @staticmethod
    def limit_headers(account, model):
        """The `anthropic-ratelimit-unified-*` headers, without that prefix."""
        limits = {"overage-status": "allowed" if account.can_pay else "rejected"}
        if not account.can_pay:
            reason = DISABLED_REASONS.get(account.paid, "org_level_disabled")
            limits["overage-disabled-reason"] = reason
        if account.metered:
            limits |= {"status": limits["overage-status"], "representative-claim": "overage"}
            if account.paid != "empty":  # Credits do not come back by themselves.
                limits |= dict.fromkeys(["reset", "overage-reset"], account.month_end)
            return limits
        (short, short_reset), (week, week_reset) = account.windows()
        claim = {"limit": "five_hour", "weekly": "seven_day"}.get(account.mode)
        if account.mode == "model_limit" and "opus" in model:
            claim = "seven_day_opus"
        if account.mode == "fable_limit" and "fable" in model:
            claim = "seven_day_overage_included"
        limits |= {
            "status": "rejected" if claim else "allowed",
            "representative-claim": claim or "five_hour",
            "reset": short_reset if claim in (None, "five_hour") else week_reset,
        }
        for label, used, reset in ("5h", short, short_reset), ("7d", week, week_reset):
            limits[f"{label}-utilization"], limits[f"{label}-reset"] = used / 100, reset
            limits[f"{label}-status"] = "rejected" if used >= 100 else "allowed"
        return limits

    def reply(self, turn, headers):
        command, background, text = self.script(
            turn, "<tool_result>" in turn.prompt or not turn.body.get("tools")
        )
        serial = f"{next(self.serial):020}"
        if command:
            arguments = {
                "command": command,
                "description": "A step",
                "run_in_background": background,
            }
            block = {
                "type": "tool_use",
                "id": f"toolu_{serial}",
                "name": "Bash",
                "input": arguments,
            }
            opening, delta = (
                block | {"input": {}},
                {"type": "input_json_delta", "partial_json": json.dumps(arguments)},
            )
        else:
            block = {"type": "text", "text": text}
            opening, delta = block | {"text": ""}, {"type": "text_delta", "text": text}
        stop = {"stop_reason": "tool_use" if command else "end_turn", "stop_sequence": None}
        usage = {"input_tokens": 1000, "output_tokens": 500}
        message = {
            "id": f"msg_{serial}",
            "type": "message",
            "role": "assistant",
            "model": turn.body.get("model"),
        }
        if not turn.body.get("stream"):
            return Response(200, message | stop | {"content": [block], "usage": usage}, headers)
        events = [
            {
                "type": "message_start",
                "message": message | {"content": [], "stop_reason": None, "usage": usage},
            },
            {"type": "content_block_start", "index": 0, "content_block": opening},
            {"type": "content_block_delta", "index": 0, "delta": delta},
            {"type": "content_block_stop", "index": 0},
            {"type": "message_delta", "delta": stop, "usage": usage},
            {"type": "message_stop"},
        ]
        return Response.stream(events, headers)
