"""OpenAI's side: made-up ChatGPT logins and the endpoints that Codex calls."""

import base64
import json
import time

from .backend import Backend, Turn
from .proxy import Response

SPARK = "mock-spark"  # A model with windows of its own, for accounts that list it.
SPARK_NAME, SPARK_LIMIT = "Mock-Spark", "codex_bengalfox"
WORKSPACE_PLANS = ("team", "business", "enterprise")
WORKSPACE_STOPS = {
    "capped": "workspace_member_usage_limit_reached",
    "empty": "workspace_member_credits_depleted",
}


def plan_of(account):
    return account.plan or "plus"


def included_usage_is_out(account):
    return account.metered or account.mode in ("limit", "weekly")


def reached_type(account):
    if not included_usage_is_out(account):
        return None
    if plan_of(account) in WORKSPACE_PLANS and account.paid != "room":
        return WORKSPACE_STOPS[account.paid]
    return None if account.metered else "rate_limit_reached"


def credits_of(account):
    """A spend cap leaves the workspace's credits as they are. Members are not told the balance."""
    has_credits = (account.extra or account.metered) and account.paid != "empty"
    balance = "25.5" if has_credits else "0"
    return {
        "has_credits": has_credits,
        "unlimited": False,
        "balance": None if plan_of(account) in WORKSPACE_PLANS else balance,
    }


def spark_windows(account):
    (_, short_reset), (_, week_reset) = account.windows()
    return (0, short_reset), (100 if account.mode == "model_limit" else 0, week_reset)


def slots(windows):
    return zip(("primary", "secondary"), (300, 10080), windows, strict=True)


def rate_limit(windows, spent):
    limit = {"allowed": not spent, "limit_reached": spent}
    for slot, minutes, (used, reset) in slots(windows):
        limit[f"{slot}_window"] = {
            "used_percent": used,
            "limit_window_seconds": minutes * 60,
            "reset_after_seconds": reset - int(time.time()),
            "reset_at": reset,
        }
    return limit


def spend_control(account):
    used = 100 if account.paid == "capped" else 10
    allowance = {
        "source": "group_based_spend_controls",
        "limit": "100",
        "used": str(used),
        "remaining": str(100 - used),
        "used_percent": used,
        "remaining_percent": 100 - used,
        "reset_after_seconds": account.month_end - int(time.time()),
        "reset_at": account.month_end,
    }
    return {"reached": account.paid == "capped", "individual_limit": allowance}


def window_headers(limit_id, windows):
    headers = {}
    for slot, minutes, (used, reset) in slots(windows):
        prefix = f"x-{limit_id.replace('_', '-')}-{slot}"
        headers[f"{prefix}-used-percent"] = used
        headers[f"{prefix}-window-minutes"] = minutes
        headers[f"{prefix}-reset-at"] = reset
    return headers


def limit_headers(account, model):
    headers = {
        f"x-codex-credits-{key.replace('_', '-')}": str(value).lower()
        for key, value in credits_of(account).items()
        if value is not None
    }
    if not account.metered:
        headers |= window_headers("codex", account.windows())
    if model == SPARK:
        headers |= window_headers(SPARK_LIMIT, spark_windows(account))
        headers["x-codex-bengalfox-limit-name"] = SPARK_NAME
    return headers


def unsigned_token(name, lifetime=10 * 86400, plan="plus"):
    auth = {
        "chatgpt_plan_type": plan,
        "chatgpt_account_id": f"acct-{name}",
        "chatgpt_user_id": f"user-{name}",
    }
    claims = {
        "email": f"{name}@example.test",
        "exp": int(time.time() + lifetime),
        "https://api.openai.com/auth": auth,
    }
    parts = [json.dumps({"alg": "none", "typ": "JWT"}), json.dumps(claims), "made up"]
    return ".".join(base64.urlsafe_b64encode(part.encode()).decode().rstrip("=") for part in parts)


def model_entry(priority, slug):
    return {
        "slug": slug,
        "display_name": slug,
        "description": "Made up",
        "priority": priority,
        "default_reasoning_level": "medium",
        "supported_reasoning_levels": [{"effort": "medium", "description": "Medium"}],
        "shell_type": "unified_exec",
        "visibility": "list",
        "supported_in_api": True,
        "base_instructions": "You are a test.",
        "support_verbosity": False,
        "context_window": 272000,
        "truncation_policy": {"mode": "tokens", "limit": 10000},
        "experimental_supported_tools": [],
    }


class OpenAI(Backend):
    hosts = ("chatgpt.com", "openai.com")
    signing_in = "newcomer"  # Who the next sign-in turns out to be.

    def tokens(self, name, lifetime=10 * 86400):
        token = unsigned_token(name, lifetime, plan_of(self.accounts[name]))
        refresh = f"refresh-fake-{name}.{self.accounts[name].refreshes}"
        return {"id_token": token, "access_token": token, "refresh_token": refresh}

    def sign_in(self, directory, name, trusted=(), lifetime=10 * 86400):
        directory.mkdir(parents=True, exist_ok=True)
        login = {
            "auth_mode": "chatgpt",
            "tokens": self.tokens(name, lifetime) | {"account_id": f"acct-{name}"},
            "last_refresh": time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime()),
        }
        (directory / "auth.json").write_text(json.dumps(login))
        (directory / "auth.json").chmod(0o600)
        # A bundled model's name would open the terminal UI on an upgrade dialog.
        settings = (
            'model = "mock-model"\ncheck_for_update_on_startup = false\nanalytics.enabled = false\n'
        )
        trust = "".join(
            f'[projects.{json.dumps(str(folder))}]\ntrust_level = "trusted"\n' for folder in trusted
        )
        (directory / "config.toml").write_text(settings + trust)

    def account_of(self, request):
        try:
            return json.loads(base64.urlsafe_b64decode(request.bearer.split(".")[1] + "=="))[
                "email"
            ].split("@")[0]
        except (IndexError, ValueError):
            return f"key:{request.bearer}" if request.bearer else ""

    def route(self, request, name, account):
        match "/".join(request.path.split("/")[-2:]):
            case "codex/responses" | "v1/responses":
                # 426 makes Codex give up its WebSocket at once.
                return (
                    self.turn(request, name, account) if request.method == "POST" else Response(426)
                )
            case "oauth/token":
                token = request.body.get("refresh_token")
                if holder := self.refresh(token) if token else self.signing_in:
                    return Response(200, self.tokens(holder))
                return Response(
                    401, {"error": {"code": "refresh_token_reused", "message": "Already used"}}
                )
            case "deviceauth/usercode":
                return Response(
                    200, {"device_auth_id": "device", "user_code": "ABCD-1234", "interval": "1"}
                )
            case "deviceauth/token":
                return Response(
                    200, {"authorization_code": "code", "code_challenge": "a", "code_verifier": "b"}
                )
            case "accounts/check":
                free = dict.fromkeys(
                    ["workspace_backend_origin", "account_routing_override"], "NO_CONSTRAINT"
                )
                workspace = {"id": f"acct-{name}", "plan_type": plan_of(account)} | free
                return Response(
                    200, {"accounts": [workspace], "default_account_id": workspace["id"]}
                )
            case "wham/usage":
                return self.usage(name, account)
            case "codex/models":
                return Response(
                    200, {"models": [model_entry(*pair) for pair in enumerate(account.models)]}
                )
            case "config/bundle" | "settings/user" | "oauth/revoke":
                return Response()
        return Response(404, {"detail": "not mocked"})

    def usage(self, name, account):
        status = 401 if account.mode == "revoked" else account.usage_status
        if status != 200:
            return Response(status, {"detail": "made-up failure"})
        account = account.as_reported()
        reached = reached_type(account)
        included = rate_limit(account.windows(), included_usage_is_out(account))
        body = {
            "account_id": f"acct-{name}",
            "user_id": f"user-{name}",
            "plan_type": plan_of(account),
            "rate_limit": None if account.metered else included,
            "rate_limit_reached_type": reached and {"type": reached},
            "credits": credits_of(account),
            "rate_limit_reset_credits": {"available_count": 0},
        }
        if plan_of(account) in WORKSPACE_PLANS and (account.extra or account.metered):
            body["spend_control"] = spend_control(account)
        if SPARK in account.models:
            own = rate_limit(spark_windows(account), account.mode == "model_limit")
            body["additional_rate_limits"] = [
                {"limit_name": SPARK_NAME, "metered_feature": SPARK_LIMIT, "rate_limit": own}
            ]
        return Response(200, body)

    def turn(self, request, name, account):
        items = request.body.get("input", [])
        newest = max(
            (index for index, item in enumerate(items) if item.get("role") == "user"), default=0
        )
        prompt = "\n".join(part.get("text", "") for part in items[newest].get("content", []))
        turn = Turn(request.at, name, request.body, prompt)
        if request.body.get("tools"):  # The rest are titles.
            self.turns.append(turn)
        headers = limit_headers(account, request.body.get("model"))
        answered = not request.body.get("tools") or any(
            item.get("type", "").endswith("_output") for item in items[newest:]
        )
        response = self.failure(turn, account, headers) or self.reply(turn, answered, headers)
        turn.status = response.status
        return response

    def failure(self, turn, account, headers):
        def error(status, kind, message, **more):
            return Response(
                status, {"error": {"type": kind, "code": kind, "message": message} | more}
            )

        def limit_reached(reset, more_headers):
            details = {"plan_type": plan_of(account), "resets_at": reset}
            response = error(429, "usage_limit_reached", "Limit reached", **details)
            response.headers = headers | more_headers
            return response

        if included_usage_is_out(account) and not account.can_pay:
            reset = None if account.metered else account.windows()[account.mode == "weekly"][1]
            more = {"x-codex-rate-limit-reached-type": reached_type(account)}
            if plan_of(account) == "pro":  # Seen in earendil-works/pi#4172.
                more["x-codex-active-limit"] = "premium"
            return limit_reached(reset, more)
        seals = {item.get("encrypted_content") for item in turn.body.get("input", [])}
        match account.mode:
            case "model_limit" if turn.body.get("model") == SPARK:
                reset = spark_windows(account)[1][1]
                return limit_reached(reset, {"x-codex-active-limit": SPARK_LIMIT})
            case "billing":
                return error(429, "usage_not_included", "Usage not included")
            case "throttled":
                return Response(429, {"detail": "Rate limit exceeded"})
            case "overloaded":
                return error(503, "server_is_overloaded", "Overloaded")
            case "revoked":
                return error(401, "token_expired", "Expired")
            case "foreign" if seals - {None, f"sealed-{turn.account}"}:
                return error(
                    400, "invalid_encrypted_content", "The encrypted content could not be verified."
                )
        return None

    def reply(self, turn, tool_answered, headers):
        command, _, text = self.script(turn, tool_answered)
        serial = next(self.serial)
        reasoning = {
            "type": "reasoning",
            "id": f"rs_{serial}",
            "summary": [],
            "encrypted_content": f"sealed-{turn.account}",
        }
        if command:
            item = {
                "type": "function_call",
                "id": f"fc_{serial}",
                "call_id": f"call_{serial}",
                "name": "exec_command",
            }
            item["arguments"] = json.dumps({"cmd": command})
        else:
            item = {"type": "message", "id": f"msg_{serial}", "role": "assistant"}
            item["content"] = [{"type": "output_text", "text": text}]
        usage = {"input_tokens": 10, "output_tokens": 5, "total_tokens": 15}
        events = [
            {"type": "response.created", "response": {"id": f"resp_{serial}"}},
            {"type": "response.output_item.done", "item": reasoning},
            {"type": "response.output_item.done", "item": item},
            {"type": "response.completed", "response": {"id": f"resp_{serial}", "usage": usage}},
        ]
        return Response.stream(events, headers)
