"""A shell in a terminal, and how a person works each CLI in it."""

import contextlib
import re
import shlex

import pexpect

from tests.rig.terminal import ANSWERS, UNKNOWN_TO_PYTE, Terminal
from tests.rig.world import PROMPT

from .homes import claude_has_mods, within
from .mocks import CODEX_MODELS, EFFORTS

ENTER, ESCAPE, TAB, SHIFT_TAB = "\r", "\x1b", "\t", "\x1b[Z"
UP, DOWN, RIGHT, LEFT = "\x1b[A", "\x1b[B", "\x1b[C", "\x1b[D"
CTRL_C, CTRL_U = "\x03", "\x15"
# Claude reports its state only to a terminal that answers this question before the others.
STATE_QUESTION = b"\x1b]7501;?"
REPLIES = {STATE_QUESTION: STATE_QUESTION + b"\x1b\\"} | ANSWERS
OTHER_SCREEN = re.compile(rb"\x1b\[\?1049[hl]")
UNFINISHED = re.compile(rb"\x1b(\[[0-?]*|\][^\x07\x1b]*)?\Z")


class Screen(Terminal):
    """Reads the CLI's own reports, so that no wait depends on turnout or on a fixed time."""

    STATE = re.compile(rb"\x1b\]7501;state=(\w+)(?![^\x07\x1b]*:id=)")
    IDLE = ("idle", "done", "error")
    state, lines, cursor, drawn = None, (), (0, 0), True

    def __init__(self, home):
        self.home = home
        environment = home.environment({"PS1": PROMPT + " "})
        super().__init__(["bash", "--norc", "--noprofile"], environment, home.project, (40, 140))
        home.terminals.append(self)
        self.see_shell()

    def read(self):
        rest = b""
        with contextlib.suppress(pexpect.EOF, OSError, ValueError):
            while self.open:
                with contextlib.suppress(pexpect.TIMEOUT):
                    data = rest + self.child.read_nonblocking(65536, 0.2)
                    unfinished = UNFINISHED.search(data)
                    end = unfinished.start() if unfinished else len(data)
                    data, rest = data[:end], data[end:]
                    self.feed(data)

    def feed(self, data):
        with self.lock:
            # pyte has no second screen. Without this, a CLI that has ended would stay on view.
            shown = OTHER_SCREEN.sub(b"\x1b[2J\x1b[H", UNKNOWN_TO_PYTE.sub(b"", data))
            self.stream.feed(shown)
            self.raw += data
            self.drawn = True
            for state in self.STATE.findall(data):
                self.state = state.decode()
        for question, reply in REPLIES.items():
            if question in data:
                self.child.send(reply)

    def view(self):
        """The lines and the cursor at one moment."""
        with self.lock:
            if self.drawn:
                rows, columns = self.screen.buffer, range(self.screen.columns)
                self.lines = [
                    "".join([rows[y][x].data or " " for x in columns]).replace("\xa0", " ")
                    for y in range(self.screen.lines)
                ]
                self.cursor, self.drawn = (self.screen.cursor.y, self.screen.cursor.x), False
            return self.lines, self.cursor

    @property
    def text(self):
        return "\n".join(line.rstrip() for line in self.view()[0]).rstrip()

    @property
    def starts(self):
        return self.raw.count(self.START)

    @property
    def typed(self):
        """What the prompt box holds before the cursor, or None if the cursor is in no such box."""
        lines, (y, x) = self.view()
        box = re.search(r"(?:^|│ ?)[❯›!] ([^│]*)$", lines[y][:x])
        return box[1] if box and lines[y - 1][box.start(1)] == "─" else None

    @property
    def at_shell(self):
        return self.text.endswith(PROMPT)

    def shows(self, pattern):
        return re.search(pattern, self.text)

    def see(self, pattern):
        return self.home.wait(f"/{pattern}/ on the screen", lambda: self.shows(pattern))

    def see_shell(self):
        self.home.wait("the shell's prompt", lambda: self.at_shell)

    def see_prompt(self, text=""):
        self.home.wait(f"a prompt box that holds {text!r}", lambda: self.typed == text)

    def see_idle(self):
        self.home.wait(
            "the CLI to be idle",
            lambda: self.state in self.IDLE and self.typed is not None,
        )

    def see_start(self, starts_before):
        self.home.wait("the CLI to start", lambda: self.starts > starts_before)
        self.home.wait(
            "the CLI to take keys",
            lambda: self.STATE.search(self.raw, self.raw.rfind(self.START)) and self.takes_keys(),
        )

    def takes_keys(self):
        return self.typed is not None and self.shows(self.FOOTER)

    def paste(self, text):
        self.press(f"\x1b[200~{text}\x1b[201~")

    def write(self, text):
        """Pastes, because both CLIs take a Return that closely follows typed text for a newline."""
        self.see_prompt()
        self.paste(text)
        self.see_prompt(text.removeprefix("!"))

    def submit(self, key=ENTER):
        before = self.typed
        self.press_until(key, "the CLI to take the line", lambda: self.typed != before)

    def press_until(self, key, what, condition):
        """Both CLIs drop a key that comes while a dialog or a session is opening."""
        for _ in range(10):
            self.press(key)
            if within(condition, 2):
                return
        raise self.home.stuck(f"waited in vain for {what}")

    def press_in_dialog(self, key, dialog):
        self.see(dialog)
        self.press_until(key, f"/{dialog}/ to go", lambda: not self.shows(dialog))

    def enter(self, line):
        self.write(line)
        self.submit()

    def erase(self):
        self.press(CTRL_U)
        self.see_prompt()

    def close_dialog(self):
        self.press_until(ESCAPE, "the dialog to close", lambda: self.typed is not None)

    def run(self, *argv):
        self.see_shell()
        self.press("clear; " + shlex.join(argv) + ENTER)

    def launch(self, *arguments):
        starts = self.starts
        self.run(self.home.provider, *arguments)
        self.see_start(starts)
        self.see_idle()

    def change(self, what, keys):
        """Presses keys, and waits until they have changed this fact."""
        before = self.facts()[what]
        self.press(keys)
        self.home.wait(f"another {what}", lambda: self.facts()[what] not in (before, None))

    def footer(self):
        lines, (y, _) = self.view()
        return "\n".join(lines[y - 1 :])

    def name(self):
        found = re.search(r"name-\d+", self.footer())
        return found and found[0]


class ClaudeScreen(Screen):
    START = STATE_QUESTION
    FOOTER = r"(mode|edits|permissions) on"
    AGENTS_VIEW = "describe a task for a new session"

    def facts(self):
        mode = re.search(r"(\w+ (?:mode|edits|permissions)) on", self.footer())
        return {"mode": mode and mode[1], "name": self.name()}

    def quit(self, session=None):
        self.enter("/exit")
        self.home.wait("Claude to end", lambda: self.at_shell or self.shows(self.AGENTS_VIEW))
        if not self.at_shell:
            self.leave_agents_view()
            self.home.run("claude", "stop", session[:8])

    def leave_agents_view(self):
        """The second Ctrl-C counts only if it comes soon after the first."""

        def left():
            if self.shows("(?i)ctrl.c again"):
                self.press(CTRL_C)
            return self.at_shell

        if not self.at_shell:
            self.press_until(CTRL_C, "the agents view to close", left)

    def set_option(self, command, confirmation):
        self.enter(command)
        echo = rf"❯ {command}\n"
        self.see(rf"{echo}.*{confirmation}.*\n(?:(?!❯ \S).*\n)*─+.*\n❯|❯ 1\. Yes")
        if self.shows(r"❯ 1\. Yes"):
            self.press_in_dialog(ENTER, r"❯ 1\. Yes")
        self.see_idle()

    def rewind(self, number):
        self.enter("/rewind")
        self.press_in_dialog(UP, r"❯ \(current\)")
        self.press_in_dialog(ENTER, rf"❯ ask-{number}\n.*code changes")
        self.press_in_dialog(ENTER, r"❯ 1\. Restore")
        self.see_prompt(f"ask-{number}")
        self.erase()

    def open_first_session(self):
        self.press_in_dialog(ENTER, "Resume session")

    def leave_picker(self):
        self.press_in_dialog(ESCAPE, "No conversations")
        self.see_shell()

    def queue(self, text):
        self.enter(text)
        self.see("(?i)queued")


class OldClaudeScreen(ClaudeScreen):
    """A Claude from before mods shows its state only in the window's title."""

    START = b"\x1b[?25l\x1b[?2004h\x1b[?2031h"
    STATE = re.compile(rb"\x1b\]0;(\xe2..) ")
    IDLE = ("✳",)


class CodexScreen(Screen):
    START = b"\x1b]10;?"
    FOOTER = r"mock-\w+ \w+ · "
    GOAL_QUESTION = "(?i)resume paused goal"

    def facts(self):
        footer = self.footer()
        mode = "plan" if "Plan mode" in footer else "default"
        return {"mode": mode if re.search(self.FOOTER, footer) else None, "name": self.name()}

    def has_paused_goal(self):
        return self.takes_keys() and "Goal paused" in self.footer()

    def takes_keys(self):
        if self.shows(self.GOAL_QUESTION):
            self.choose(2)
            self.press_in_dialog(ENTER, self.GOAL_QUESTION)
        return super().takes_keys()

    def quit(self, session=None):
        self.enter("/exit")
        self.see_shell()

    def choose(self, row):
        """Moves a list's cursor to this row."""
        while (current := int(self.see(r"› (\d)\. ")[1])) != row:
            self.press_in_dialog(DOWN if current < row else UP, rf"› {current}\. ")

    def set_model(self, model, effort):
        self.enter("/model")
        self.see("Select Model")
        self.choose(CODEX_MODELS.index(model) + 1)
        self.press_in_dialog(ENTER, "Select Model")
        self.see("Select Reasoning Level")
        self.choose(EFFORTS.index(effort) + 1)
        # This key changes the session alone. Each account has its own defaults.
        self.press_in_dialog("s", "Select Reasoning Level")
        self.see_prompt()
        self.see(f"{model} {effort} · ")

    def set_permissions(self, full):
        self.enter("/permissions")
        self.see("Update Model Permissions")
        self.choose(3 if full else 1)
        self.press_in_dialog(ENTER, "Update Model Permissions")
        if full:
            self.see("(?i)enable full access")
            self.choose(1)
            self.press_in_dialog(ENTER, "(?i)enable full access")
        self.see_prompt()

    def rewind(self, number):
        self.press(ESCAPE)
        self.see("esc again to edit")
        self.press(ESCAPE)
        self.press_in_dialog(ENTER, "Browsing transcript")
        self.see_prompt(f"ask-{number}")
        self.erase()

    def queue(self, text):
        self.write(text)
        self.submit(TAB)
        self.see(f"↳ {text}")

    def open_first_session(self):
        self.press_in_dialog(ENTER, "Resume a previous session")

    def leave_picker(self):
        self.press(CTRL_C)
        self.see_shell()

    def close_side_chat(self):
        if self.shows(r"×\s+\+"):
            self.press(CTRL_C)
            self.see("Cancel +Archive")
            self.press(RIGHT + ENTER)
            self.see(r"(?m)^─{100}")
        self.see_prompt()


def open_screen(home):
    if home.provider == "codex":
        return CodexScreen(home)
    return ClaudeScreen(home) if claude_has_mods() else OldClaudeScreen(home)
