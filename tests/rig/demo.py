"""What `bin/demo` shows. Each answer comes from the real CLI, and names the account that paid."""

import sys
import textwrap

from .world import World

CODEX = "codex exec --skip-git-repo-check"


def heading(text):
    print(f"\n\x1b[1m{text}\x1b[0m" if sys.stdout.isatty() else f"\n## {text}", flush=True)


def show(world, line, expected=""):
    done = world.run("sh", "-c", line)
    # Codex's progress report is left out.
    told = [text for text in done.stderr.splitlines() if text.startswith("turnout: ")]
    print(
        f"$ {line}\n{textwrap.indent(chr(10).join([*told, done.stdout]), '  ').rstrip()}",
        flush=True,
    )
    if expected not in done.stdout + done.stderr:
        sys.exit(f"Expected {expected!r}: {done}")


def tour(world):
    heading("The accounts that were in this home are found")
    for provider in world.mock:
        for name in "work", "spare":
            world.sign_in(provider, name)
    world.enable()
    show(world, "ctl add codex work && ctl add codex spare", "signed in")
    show(world, "ctl list", "work@example.test")

    heading("A directory is bound, and the plain commands follow it")
    show(world, "claude -p hello", "answered by main")
    show(world, "ctl bind work")
    show(world, "ctl which", "directory")
    show(world, "claude -p hello", "answered by work")
    show(world, f"{CODEX} hello", "answered by work")
    show(world, "TURNOUT_ACCOUNT=wrok claude -p hello", "no Claude account")

    heading("A job meets a limit after its tool call, and is resumed, not rerun")
    show(world, "ctl pool own work spare --mode auto")
    world.mock["codex"].accounts["work"].after_tool = "limit"
    show(
        world,
        f"{CODEX} -s danger-full-access 'RUN:echo once >> log'; cat log",
        "answered by spare\nonce\n",
    )

    heading("A terminal session meets a limit, and goes on in the same terminal")
    terminal = world.open("claude", size=(50, 100))
    world.mock["claude"].accounts["work"].mode = "limit"
    terminal.enter("Please carry on with the report.")
    terminal.expect("answered by spare", 60)
    screen = terminal.text[terminal.text.rindex("turnout: switching") :]
    print(textwrap.indent("\n".join(filter(None, screen.splitlines())), "  │ "))

    heading("What turnout knows")
    for line in "ctl ps", "ctl usage work", "ctl history":
        show(world, line)


if __name__ == "__main__":
    demo = World()
    try:
        tour(demo)
    finally:
        demo.close()
