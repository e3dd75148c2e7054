"""Everything that differs between Claude Code and Codex."""

from controld.providers.claude import CLAUDE
from controld.providers.codex import CODEX
from controld.providers.interface import Provider
from controld.spelling import fold
from shim import Refusal

PROVIDERS: dict[str, Provider] = {provider.name: provider for provider in (CLAUDE, CODEX)}


def provider_named(name: str) -> Provider:
    if provider := PROVIDERS.get(fold(name)):
        return provider
    raise Refusal(f'no provider "{name}". Providers: {", ".join(PROVIDERS)}.')
