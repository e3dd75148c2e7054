import pytest
from msgspec.structs import asdict

from controld.model import Progress
from controld.providers import PROVIDERS
from controld.providers.interface import Resumption

ID = "01234567-89ab-cdef-0123-456789abcdef"


def words(line):
    provider, *args = line.replace("ID", ID).split()
    return PROVIDERS[provider].arguments, args


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("claude mcp add x -p", {"kind": "command"}),
        ("claude --model mcp hello", {"kind": "terminal", "model": "mcp", "restartable": True}),
        ("claude -pc more", {"kind": "headless", "latest": True}),
        ("claude --resume=ID --fork-session", {"session": ID, "fork": True}),
        ("claude -r", {"picks": True, "session": None}),
        ("claude --append-system-prompt --bare -p", {"aimed": None, "kind": "headless"}),
        ("claude -p -- --resume ID", {"session": None, "restartable": True}),
        ("claude --future -c", {"latest": False, "picks": True, "restartable": False}),
        ("codex -m exec hello", {"kind": "terminal", "model": "exec"}),
        ("codex e -Cdir resume --last more", {"kind": "headless", "latest": True, "cwd": "dir"}),
        ("codex exec resume -i a.png ID more", {"session": ID}),
        ("codex exec ID", {"session": None}),
        ("codex exec -- resume", {"picks": False}),
        ("codex archive ID", {"kind": "command", "session": ID}),
        (
            "codex --future value exec resume ID",
            {"kind": "headless", "session": ID, "restartable": False},
        ),
        ("codex app-server --listen stdio://", {"kind": "server"}),
        ("codex app-server daemon stop", {"kind": "command"}),
        ("codex review", {"kind": "headless", "restartable": False}),
    ],
)
def test_what_a_line_asks(line, expected):
    arguments, args = words(line)
    call = asdict(arguments.parse(args, True))
    assert {key: call[key] for key in expected} == expected


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("claude -pc more", "claude --resume ID --print more"),
        ("codex exec resume --json --last more", "codex exec resume ID --json more"),
    ],
)
def test_the_newest_session_by_its_id(line, expected):
    arguments, args = words(line)
    assert arguments.by_id(args, ID) == words(expected)[1]


@pytest.mark.parametrize(
    ("line", "expected", "cwd"),
    [
        (
            "claude hello --add-dir a b --permission-mode plan --model opus --session-id ID -n x",
            "claude Continue. --resume ID --add-dir a b --permission-mode acceptEdits",
            "/own",
        ),
        (
            "claude -w --settings s.json",
            "claude Continue. --resume ID --settings /own/s.json --permission-mode acceptEdits",
            "/tree",
        ),
        (
            "claude -p hello --permission-mode plan --tools Read",
            "claude --allow-account-switch Continue. --resume ID --print "
            "--permission-mode plan --tools Read",
            "/own",
        ),
        (
            "codex -m a -c model=b -c x=1 -i p.png --worktree",
            "codex --no-daemon --config x=1 --cd /tree resume ID Continue.",
            "/own",
        ),
        (
            "codex -a never exec -s read-only fork ID hello --json",
            "codex --ask-for-approval never exec --sandbox read-only --json "
            "--model last --cd /tree resume ID Continue.",
            "/own",
        ),
    ],
)
def test_a_successors_flags(line, expected, cwd):
    arguments, args = words(line)
    progress = Progress(0, answered=1, model="last", permissions="acceptEdits")
    assert arguments.successor(
        args, Resumption(ID, "", progress, 0, "/own", "/tree", "Continue.", True)
    ) == (
        words(expected)[1],
        cwd,
    )
