"""Claude's command line."""

import os
import uuid
from collections.abc import Sequence

from controld.model import Invocation, Stream
from controld.providers import flags
from controld.providers.claude import transcript
from controld.providers.flags import Token
from controld.providers.interface import BRIEFING, HANDOFF_TITLE, Resumption
from shim import Refusal

FLAGS = flags.table(
    repeat="""
        --add-dir+ --agent= --agents= --allow-dangerously-skip-permissions
        --allowed-tools|--allowedTools+ --append-system-prompt= --append-system-prompt-file=
        --autocompact= --ax-screen-reader --bare --betas+ --brief --chrome -d|--debug?
        --debug-file= --disable-slash-commands --disallowed-tools|--disallowedTools+ --effort=
        --exclude-dynamic-system-prompt-sections --fallback-model= --forward-subagent-text --ide
        --include-hook-events --include-partial-messages --input-format= --json-schema=
        --max-budget-usd= --max-thinking-tokens= --max-turns= --mcp-config+ --no-chrome
        --output-format= --permission-prompt-tool= --permission-prompts= --plugin-dir=
        --plugin-url= -p|--print --prompt-suggestions? --replay-user-messages --restricted
        --safe-mode --setting-sources= --settings= --strict-mcp-config --system-prompt=
        --system-prompt-file= --system-prompt-snapshot= --tools+ --verbose
    """,
    drop="""
        --allow-account-switch -c|--continue --file+ --fork-session --from-pr? -n|--name=
        -r|--resume? --session-id= -w|--worktree?
    """,
    session="--dangerously-skip-permissions --model= --permission-mode=",
    final="""
        --bg|--background --cloud? --desktop --environment= -h|--help --no-session-persistence
        --remote-control? --remote-control-session-name-prefix= --teleport? --tmux -v|--version
    """,
)
COMMANDS = frozenset(
    """
    accept-program agents attach auth auto-mode bridge config daemon doctor gateway import install
    kill logs mcp plugin plugins purge project rc remote remote-control respawn rm sandbox
    self-hosted-runner setup-token stop sync ultrareview update upgrade
    """.split()  # noqa: SIM905
)
ON_AGENTS = ("attach", "kill", "logs", "respawn", "rm", "stop")
PATHS = ("--add-dir", "--agents", "--mcp-config", "--plugin-dir", "--settings")
CONSENT = "--allow-account-switch"


def scan(args: Sequence[str]) -> list[Token]:
    return flags.scan(args, FLAGS, COMMANDS)


def parse(args: Sequence[str], tty: bool) -> Invocation:
    tokens = scan(args)
    given = flags.options(tokens)
    first = next((token.values[0] for token in tokens if not token.name), None)
    if first in ON_AGENTS:
        operands = [word for word in args[tokens[-1].end :] if not flags.is_flag(word)]
        return Invocation("command", agent=next(filter(str.isalnum, operands[:1]), None))
    if first in COMMANDS or "--help" in given or "--version" in given:
        return Invocation("command")
    headless, session = "--print" in given, flags.session_id(given.get("--resume"))
    resumable = (
        all(token.carry != "final" for token in tokens)
        and given.get("--input-format") != "stream-json"
    )
    latest = "--continue" in given and "--resume" not in given and "?" not in given
    return Invocation(
        "headless" if headless else "terminal",
        session=session,
        latest=latest,
        scripted_too=headless,
        picks=not session
        and not latest
        and any(name in given for name in ("--resume", "--from-pr", "--continue")),
        fork="--fork-session" in given,
        new_session=flags.session_id(given.get("--session-id")),
        model=given.get("--model"),
        aimed="--bare" if "--bare" in given else None,
        restartable=resumable and (headless or tty),
    )


def by_id(args: Sequence[str], session: str) -> list[str]:
    tokens, rewritten = scan(args), list(args)
    spans = {(token.start, token.end) for token in tokens if token.name == "--continue"}
    for start, end in sorted(spans, reverse=True):
        bundled = flags.words(
            token for token in tokens if token.start == start and token.name != "--continue"
        )
        rewritten[start:end] = ["--resume", session, *bundled]
    return rewritten


def consenting(args: Sequence[str]) -> list[str]:
    given = flags.options(scan(args))
    return [CONSENT, *args] if "--print" in given and CONSENT not in given else list(args)


def wrapped(args: Sequence[str], call: Invocation, pooled: bool) -> tuple[list[str], str | None]:
    """A headless run may be over before its session was seen, so it is told which id to take."""
    if call.new_session or call.kind != "headless" or (call.resumes and not call.fork):
        return list(args), call.new_session or (None if call.fork else call.session)
    session = str(uuid.uuid4())
    return ["--session-id", session, *args], session


def streams(args: Sequence[str]) -> list[Stream]:
    if flags.options(scan(args)).get("--output-format") != "stream-json":
        return [Stream(1, hold_all=True)]
    return [
        Stream(
            1,
            hold=('"api_error":"usage_limit_reached"',),
            once=('"type":"system","subtype":"init"',),
        )
    ]


def remaining_budget(token: Token, resumption: Resumption) -> list[str]:
    """A budget, less what the attempts so far have used."""
    cost, turns = transcript.consumed(resumption.transcript, resumption.began)
    try:
        left = round(float(token.values[0]) - (turns if token.name == "--max-turns" else cost), 6)
    except ValueError:
        return token.words
    if left <= 0:
        raise Refusal(f"nothing is left of {token.name}.")
    return [token.name, f"{left:f}".rstrip("0").rstrip(".")]


def with_full_paths(token: Token, cwd: str) -> list[str]:
    """With full paths, for a successor that starts in another directory."""
    if token.name not in PATHS and not token.name.endswith("-file"):
        return token.words
    values = [
        value if value.lstrip().startswith("{") else os.path.join(cwd, value)
        for value in token.values
    ]
    return [token.name, *values]


def from_session(tokens: list[Token], resumption: Resumption) -> list[str]:
    """What the user may have changed while the terminal session ran."""
    progress, given = resumption.progress, flags.options(tokens)
    # A resume restores the model of the last answer. A choice that was made later is not.
    model = progress.model_chosen if progress.model_at >= resumption.began else given.get("--model")
    words = ["--model", model] if model else []
    # The effort is one of the account's settings, so it would stay behind.
    effort = progress.effort if progress.effort_at >= resumption.began else None
    if effort := effort or given.get("--effort") or progress.effort:
        words += ["--effort", effort]
    if not progress.permissions:
        return words + flags.words(
            token for token in tokens if token.carry == "session" and token.name != "--model"
        )
    if "--dangerously-skip-permissions" in given:
        words.append("--allow-dangerously-skip-permissions")
    return [
        *words,
        "--permission-mode",
        "manual" if progress.permissions == "default" else progress.permissions,
    ]


def successor(args: Sequence[str], resumption: Resumption) -> tuple[list[str], str]:
    tokens = scan(args)
    given = flags.options(tokens)
    headless = "--print" in given
    cwd = resumption.session_cwd if "--worktree" in given else resumption.cwd
    # The prompt goes first, where no flag that takes several values can swallow it.
    words = (
        [*filter(None, [resumption.prompt]), "--resume", resumption.session]
        if resumption.session
        else []
    )
    for token in tokens:
        if token.name in ("--max-budget-usd", "--max-turns") and headless:
            words += remaining_budget(token, resumption)
        elif token.name == "--effort" and not headless:
            continue
        elif token.carry == "repeat" or (token.carry == "session" and headless):
            words += (
                token.words if cwd == resumption.cwd else with_full_paths(token, resumption.cwd)
            )
    if not headless:
        words += from_session(tokens, resumption)
    return consenting(words) if resumption.moved else words, cwd


def resume(session: str, prompt: str | None = None) -> list[str]:
    return [*(["-p", prompt] if prompt else []), "--resume", session]


def briefed(path: str, session: str) -> list[str]:
    title = HANDOFF_TITLE.format(session)
    prompt = BRIEFING.format(title, f"your instructions end with the text of {path}")
    return [prompt, "--name", title, "--append-system-prompt-file", path]
