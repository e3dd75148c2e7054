"""Codex's command line."""

import os
from collections.abc import Sequence

from msgspec import Struct

from controld.model import Invocation, Stream
from controld.providers import flags
from controld.providers.flags import Token
from controld.providers.interface import BRIEFING, HANDOFF_TITLE, Resumption

FLAGS = flags.table(
    repeat="""
        --add-dir= --color= -c|--config= --cyber-access-program= --dangerously-bypass-hook-trust
        --disable= --enable= --ignore-rules --ignore-user-config --experimental-json|--json
        --local-provider= --no-alt-screen --oss -o|--output-last-message= --output-schema=
        -p|--profile= --search --skip-git-repo-check --strict-config --thread-source= --trust
    """,
    drop="--all -C|--cd= -i|--image+ --include-non-interactive --last --no-daemon --worktree",
    session="""
        --approve-for-me -a|--ask-for-approval= --yolo|--dangerously-bypass-approvals-and-sandbox
        -m|--model= -s|--sandbox=
    """,
    final="""
        --base= --cloud --commit= --env= --ephemeral --force -h|--help --message= --remote=
        --remote-auth-token-env= --resume --thread= --title= --uncommitted -V|--version
    """,
)
# After `exec resume` and `exec fork`, --image takes one file, and the id may follow it.
RESUMED_FLAGS = FLAGS | flags.table(drop="-i|--image=")
SERVERS = frozenset(["app-server", "mcp-server"])
PLAIN_COMMANDS = frozenset(
    """
    agents app apply cloud completion debug doctor exec-server execpolicy features help login
    logout mcp migrate-nfs-db migrate-rollouts plugin remote-control sandbox update
    """.split()  # noqa: SIM905
)
ON_SESSIONS = frozenset(["archive", "delete", "queue", "unarchive"])
COMMANDS = SERVERS | PLAIN_COMMANDS | ON_SESSIONS | {"e", "exec", "fork", "resume", "review"}
SESSION_SETTINGS = ("model", "model_reasoning_effort", "sandbox_mode", "approval_policy")


class Line(Struct):
    tokens: list[Token]
    given: dict[str, str]
    exec: Token | None
    verb: str | None
    operands: list[Token]


def read(args: Sequence[str], table: dict[str, flags.Flag] = FLAGS) -> Line:
    tokens = flags.scan(args, table, SERVERS | PLAIN_COMMANDS)
    operands = [token for token in tokens if token.name in ("", "--") and token.values]
    # The word after an unknown flag may be its value.
    unsure = {token.end for token in tokens if token.name == "?"}

    def take(words: frozenset[str] | set[str]) -> Token | None:
        while (
            operands
            and operands[0].start in unsure
            and operands[0].values[0] not in words
            and len(operands) > 1
        ):
            operands.pop(0)
        return (
            operands.pop(0)
            if operands and not operands[0].name and operands[0].values[0] in words
            else None
        )

    first = take(COMMANDS)
    headless = first if first and first.values[0] in ("e", "exec") else None
    verb = take({"fork", "help", "resume", "review"}) if headless else first
    if (
        headless
        and verb
        and table is FLAGS
        and any(t.name == "--image" and t.start > verb.start for t in tokens)
    ):
        return read(args, RESUMED_FLAGS)
    return Line(tokens, flags.options(tokens), headless, verb.values[0] if verb else None, operands)


def setting(token: Token) -> tuple[str, str]:
    key, _, value = token.values[0].partition("=") if token.name == "--config" else ("", "", "")
    return key.strip(), value.strip().strip("\"'")


def parse(args: Sequence[str], tty: bool) -> Invocation:
    line = read(args)
    given, verb, settings = line.given, line.verb, dict(map(setting, line.tokens))
    if verb in SERVERS:
        rest = args[line.tokens[-1].end :]
        tooling = any(
            word in ("daemon", "help", "-h", "--help") or word.startswith("generate-")
            for word in rest
        )
        return Invocation("command" if tooling else "server")
    if verb in PLAIN_COMMANDS or "--help" in given or "--version" in given:
        return Invocation("command")
    selectors = [token.values[0] for token in line.operands[: 2 if "?" in given else 1]]
    session = next(filter(None, map(flags.session_id, [given.get("--thread"), *selectors])), None)
    if verb in ON_SESSIONS:
        return Invocation("command", session=session, cwd=given.get("--cd"))
    resumes, headless = verb in ("resume", "fork"), bool(line.exec) or verb == "review"
    latest = resumes and "--last" in given and not session and "?" not in given
    aimed = next(
        (name for name in ("--oss", "--local-provider", "--remote") if name in given), None
    )
    return Invocation(
        "headless" if headless else "terminal",
        session=session if resumes else None,
        latest=latest,
        anywhere="--all" in given,
        scripted_too=headless or "--include-non-interactive" in given,
        picks=resumes and not session and not latest,
        fork=verb == "fork",
        model=given.get("--model") or settings.get("model"),
        cwd=given.get("--cd"),
        aimed=aimed
        or ("model_provider" if settings.get("model_provider", "openai") != "openai" else None),
        restartable=verb != "review"
        and (headless or tty)
        and all(token.carry != "final" for token in line.tokens),
    )


def by_id(args: Sequence[str], session: str) -> list[str]:
    tokens = read(args).tokens
    verb = next(
        token for token in tokens if not token.name and token.values[0] in ("resume", "fork")
    )
    last = {token.start for token in tokens if token.name == "--last"}
    rest = [word for index, word in enumerate(args) if index >= verb.end and index not in last]
    return [*args[: verb.end], session, *rest]


def consenting(args: Sequence[str]) -> list[str]:
    return list(args)


def wrapped(args: Sequence[str], call: Invocation, pooled: bool) -> tuple[list[str], str | None]:
    """In a pool, a terminal has a server of its own, so that its thread is always known.

    Any other keeps the shared one, in which a turn outlives a closed terminal.
    """
    as_it_is = not pooled or call.kind == "headless" or "--no-daemon" in read(args).given
    return [*([] if as_it_is else ["--no-daemon"]), *args], None if call.fork else call.session


def streams(args: Sequence[str]) -> list[Stream]:
    if "--json" not in read(args).given:
        return [
            Stream(2, session_after="session id:")
        ]  # A failed attempt prints nothing on stdout.
    hold = ('{"type":"turn.failed"', '{"type":"error","message":"You')
    once = ('{"type":"thread.started"', '{"type":"turn.started"')
    return [Stream(1, hold=hold, once=once, session_after='"thread_id":"')]


def successor(args: Sequence[str], resumption: Resumption) -> tuple[list[str], str]:
    line, progress = read(args), resumption.progress
    resumed = (
        ["resume", resumption.session, *filter(None, [resumption.prompt])]
        if resumption.session
        else []
    )
    # The project may have been renamed since its last turn.
    still_there = progress.cwd and os.path.isdir(progress.cwd)
    directory = ["--cd", progress.cwd if progress.cwd and still_there else resumption.session_cwd]
    kept = [token for token in line.tokens if token.carry in ("repeat", "session")]
    if not line.exec:
        if resumed:
            kept = [
                token
                for token in kept
                if token.carry == "repeat" and setting(token)[0] not in SESSION_SETTINGS
            ]
        # On the shared server, Codex drops a prompt that follows a limit, however often it starts.
        own_server = resumption.pooled or resumption.prompt or "--no-daemon" in line.given
        alone = ["--no-daemon"] if own_server else []
        return [*alone, *flags.words(kept), *directory, *resumed], resumption.cwd
    kept = [token for token in kept if token.name != "--model"]
    before = flags.words(token for token in kept if token.start < line.exec.start)
    after = flags.words(token for token in kept if token.start > line.exec.start)
    # `exec resume` goes back to the configured model.
    model = ["--model", name] if (name := line.given.get("--model") or progress.model) else []
    return [*before, "exec", *after, *model, *directory, *resumed], resumption.cwd


def resume(session: str, prompt: str | None = None) -> list[str]:
    return ["exec", "resume", session, prompt] if prompt else ["resume", session]


def briefed(path: str, session: str) -> list[str]:
    """Codex has no flag for a title. It makes one from the first prompt."""
    return [BRIEFING.format(HANDOFF_TITLE.format(session), f"read {path}")]
