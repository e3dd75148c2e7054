"""The flags and subcommands that turnout knows, against each CLI's own --help."""

import re

import pytest

from controld.providers import PROVIDERS
from controld.providers.claude import arguments as claude
from controld.providers.codex import arguments as codex

OPTION = re.compile(
    r"^ {2,6}((?:-[\w-]+, )*-[\w-]+)(?: ([<\[][^\s>\]]+[>\]](?:\.\.\.)?))?", re.MULTILINE
)


def documented(text):
    for spellings, value in OPTION.findall(
        text.partition("Options:")[2].partition("\nCommands:")[0]
    ):
        takes = "" if not value else "+" if "..." in value else "?" if value[0] == "[" else "="
        yield from ((spelling, takes) for spelling in spellings.split(", "))


def subcommands(text):
    section = re.search(r"Commands:\n(.*?)(\n\n|\Z)", text, re.DOTALL)[1]
    return {
        name
        for names in re.findall(r"^  ([\w|-]+)", section, re.MULTILINE)
        for name in names.split("|")
    }


def test_claude(bare):
    text = bare.run("claude", "--help").stdout
    flags = dict(documented(text))
    assert (
        len(flags) > 60
        and {name: name in claude.FLAGS and claude.FLAGS[name].takes for name in flags} == flags
    )
    assert subcommands(text) <= claude.COMMANDS


def test_claude_still_takes_the_flags_that_its_help_leaves_out(bare):
    hidden = claude.FLAGS.keys() - dict(documented(bare.run("claude", "--help").stdout))
    words = [
        word for name in sorted(hidden) for word in [name, *["1"] * bool(claude.FLAGS[name].takes)]
    ]
    # It names the first flag that it does not know.
    assert (
        hidden
        and "unknown option '--no-such-flag'"
        in bare.run("claude", "-p", *words, "--no-such-flag").stderr
    )


@pytest.mark.parametrize(
    "command",
    [
        "",
        "exec",
        "exec resume",
        "exec fork",
        "exec review",
        "resume",
        "fork",
        "review",
        "archive",
        "delete",
        "unarchive",
        "queue",
    ],
)
def test_codex(bare, command):
    text = bare.run("codex", *command.split(), "-h").stdout
    flags, known = (
        dict(documented(text)),
        codex.RESUMED_FLAGS if command.startswith("exec ") else codex.FLAGS,
    )
    assert len(flags) > 8 and {name: name in known and known[name].takes for name in flags} == flags
    if "Commands:" in text:
        assert subcommands(text) <= codex.COMMANDS


def test_the_version_that_doctor_calls_tested_is_the_one_that_runs_here(bare, provider):
    assert PROVIDERS[provider].tested in bare.run(provider, "--version").stdout
