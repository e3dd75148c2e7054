"""The slash commands that have no action of their own in actions/, and those set aside."""

from .screens import DOWN, open_screen


def commands(text):
    return [f"/{name}" for name in text.split()]


# The walk opens the dialog and closes it with Esc.
DIALOGS = {
    "claude": commands(
        "artifacts autocompact changelog config export help hooks memory mobile permissions plugin "
        "powerup rate-limit-options sandbox skills status tasks theme usage workflows"
    ),
    "codex": commands(
        "agents config copy daemon diff experimental export hooks keymap memories pets plugins "
        "skills status statusline subagents theme title tui usage"
    ),
}
# These print something and return to the prompt.
PRINTS = {
    "claude": commands(
        "color context copy diff focus list-agents mcp output-style recap reload-plugins "
        "reload-skills tui"
    ),
    "codex": commands("approve mcp ps pwd recap stop"),
}
# These send a prompt of their own, with the walk's mark as their argument.
PROMPTS = {
    "claude": commands(
        "artifact-capabilities artifact-diagramming batch claude-api dataviz debug doctor "
        "fewer-permission-prompts init plugin-authoring run run-skill-generator "
        "simplify statusline update-config verify workflow-authoring"
    ),
    "codex": [],
}
SET_ASIDE = {
    "claude": {
        "It needs a service that the mock does not have.": commands(
            "autofix-pr bug deep-research design design-sync fast feedback install-github-app "
            "install-slack-app privacy-settings radio remote-env schedule slides stickers teleport "
            "upgrade usage-credits web-setup whiteboard"
        ),
        "It needs a browser, an editor, a microphone or a particular terminal.": commands(
            "chrome ide keybindings terminal-setup voice"
        ),
        "It changes who is signed in, and the oracle knows an account by its login.": commands(
            "login logout"
        ),
        "It asks each account to trust a folder, which turnout leaves to the user.": commands(
            "add-dir cd"
        ),
        "It starts turns on a timer, so two runs differ even without turnout.": commands(
            "goal loop"
        ),
        "It reads the account's other sessions, so its prompt depends on the account.": commands(
            "insights team-onboarding"
        ),
        "It starts an agent with no terminal, and the walk follows only terminals.": commands(
            "fork"
        ),
        "It runs git first, which needs a permission that the mock cannot give.": commands(
            "security-review"
        ),
        "It runs as a sub-agent, as /subtask does in the walk.": commands("code-review"),
    },
    "codex": {
        "It needs a service that the mock does not have.": commands("daybreak feedback rc"),
        "It needs an editor or a microphone.": commands("ide voice"),
        "It changes who is signed in, and the oracle knows an account by its login.": commands(
            "logout"
        ),
        "It asks each account to trust a folder, which turnout leaves to the user.": commands(
            "cd worktree"
        ),
        "It removes the conversation, which leaves nothing to compare.": commands("archive delete"),
        "It copies another program's set-up into one account.": commands("import"),
        "It changes only how the screen is drawn or how keys are read.": commands(
            "mention presets raw vim warnings"
        ),
        "It takes no argument that could carry a mark.": commands("init"),
    },
}


def listed_commands(home):
    """Every command in the list that opens when one types a slash."""
    screen = open_screen(home)
    screen.launch(*(["--no-daemon"] if home.provider == "codex" else []))
    screen.enter("ask-1")  # The list is still growing while the session loads.
    screen.see("re-1")
    screen.see_idle()
    screen.press("/")

    def selected():
        found = screen.shows(r"(?m)^ *[❯›] (/[\w:-]+)  ")
        return found and found[1]

    names = [home.wait("the list of commands", selected)]
    while True:
        screen.press(DOWN)
        name = home.wait("the next command", lambda: (now := selected()) != names[-1] and now)
        if name == names[0]:
            return names
        names.append(name)
