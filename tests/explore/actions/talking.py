"""Ways to send a prompt, to leave it unsent and to take it back."""

import functools
import random
import struct
import zlib

from ..screens import Screen
from ..walk import shell_call
from .table import (
    action,
    settle_rewind,
    tools_run_unasked,
)


@action("say", 6)
def say(walk):
    walk.say()


@action("tool", 2, possible=tools_run_unasked)
def tool(walk):
    walk.say(tool=functools.partial(shell_call, walk.provider))


@action("task", only="claude", possible=tools_run_unasked)
def task(walk):
    def add_task():
        walk.say(tool=lambda n: ("TaskCreate", {"subject": "Work", "description": f"call-{n}"}))

    add_task()
    walk.tab.unfinished["task list"] = add_task


@action("paste")
def paste(walk):
    first, last = walk.plan(), walk.plan()
    for screen in walk.tab.screens:
        screen.see_prompt()
        screen.paste(f"ask-{first}\n" + "a line of a long log\n" * 400 + f"ask-{last}")
        screen.home.wait("the paste", lambda screen=screen: "[Pasted" in (screen.typed or ""))
        screen.submit()
    walk.complete(last)


def screenshot(seed):
    """A PNG of noise, about 400 kB."""

    def chunk(kind, data):
        return (
            struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))
        )

    side, noise = 365, random.Random(seed)
    rows = b"".join(b"\0" + noise.randbytes(side * 3) for _ in range(side))
    header = chunk(b"IHDR", struct.pack(">IIBBBBB", side, side, 8, 2, 0, 0, 0))
    return b"\x89PNG\r\n\x1a\n" + header + chunk(b"IDAT", zlib.compress(rows)) + chunk(b"IEND", b"")


@action("screenshots", 0.7)
def screenshots(walk):
    number = walk.plan()
    for screen in walk.tab.screens:
        screen.see_prompt()
        for count in 1, 2, 3:
            path = screen.home.project / f"screenshot-{count}.png"
            path.write_bytes(screenshot(count))
            screen.paste(str(path))
            screen.home.wait(
                "the image", lambda s=screen, n=count: (s.typed or "").count("[Image") == n
            )
        screen.paste(f" ask-{number}")
        screen.home.wait("the text", lambda s=screen: (s.typed or "").endswith(f"ask-{number}"))
        screen.submit()
    walk.complete(number)


@action(
    "draft",
    1.5,
    during={"turn", "background", "draft"},
    possible=lambda walk: not walk.tab.draft,
)
def draft(walk):
    tab = walk.tab
    tab.draft = number = walk.plan()
    walk.both(lambda screen: screen.write(f"ask-{number}"))

    def send():
        tab.draft = None
        walk.both(Screen.submit)
        walk.complete(number)

    tab.unfinished["draft"] = send


@action("/rewind", 1.5, only="claude")
@action("edit", 1.5, only="codex")
def rewind(walk):
    number = walk.say()
    walk.both(lambda screen: screen.rewind(number))
    settle_rewind(walk)
