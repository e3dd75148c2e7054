"""Each provider's token reader. They are kept apart from `PROVIDERS`: the daemon needs none."""

from controld.providers.claude import tokens as claude
from controld.providers.codex import tokens as codex

TOKEN_SOURCES = {"claude": claude.SOURCE, "codex": codex.SOURCE}
