"""OpenAI's side: made-up ChatGPT logins and the endpoints that Codex calls."""

import base64
import json
import time

from .backend import Backend, Turn
from .proxy import Response


def unsigned_token(name, lifetime=10 * 86400):
    auth = {
        "chatgpt_plan_type": "plus",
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
        token = unsigned_token(name, lifetime)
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
                workspace = {"id": f"acct-{name}", "plan_type": "plus"} | free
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

    @staticmethod
    def windows(account):
        return zip(("primary", "secondary"), (300, 10080), account.windows(), strict=True)

    def usage(self, name, account):
        status = 401 if account.mode == "revoked" else account.usage_status
        if status != 200:
            return Response(status, {"detail": "made-up failure"})
        limit = {
            f"{slot}_window": {
                "used_percent": used,
                "limit_window_seconds": minutes * 60,
                "reset_after_seconds": reset - int(time.time()),
                "reset_at": reset,
            }
            for slot, minutes, (used, reset) in self.windows(account)
        }
        spent = account.mode in ("limit", "weekly")
        body = {
            "account_id": f"acct-{name}",
            "user_id": f"user-{name}",
            "plan_type": "plus",
            "rate_limit": limit | {"allowed": not spent, "limit_reached": spent},
            "rate_limit_reached_type": {"type": "rate_limit_reached"} if spent else None,
            "credits": {
                "has_credits": account.extra,
                "unlimited": False,
                "balance": "25.5" if account.extra else "0",
            },
            "rate_limit_reset_credits": {"available_count": 0},
        }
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
        headers = {
            "x-codex-credits-has-credits": str(account.extra).lower(),
            "x-codex-credits-unlimited": "false",
            "x-codex-credits-balance": "25.5" if account.extra else "0",
        }
        for slot, minutes, (used, reset) in self.windows(account):
            values = {"used-percent": used, "window-minutes": minutes, "reset-at": reset}
            headers |= {f"x-codex-{slot}-{key}": value for key, value in values.items()}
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

        seals = {item.get("encrypted_content") for item in turn.body.get("input", [])}
        match account.mode:
            case "limit" | "weekly" if not account.extra:
                reset = account.windows()[account.mode == "weekly"][1]
                response = error(
                    429, "usage_limit_reached", "Limit reached", plan_type="plus", resets_at=reset
                )
                response.headers = headers
                return response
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
