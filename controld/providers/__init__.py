"""Everything that differs between the CLIs. A third provider is one more folder and one more entry here."""

from controld.providers.claude import CLAUDE
from controld.providers.codex import CODEX
from controld.providers.interface import Provider
from controld.text import fold
from shim import Refusal

PROVIDERS: dict[str, Provider] = {provider.name: provider for provider in (CLAUDE, CODEX)}


def provider_named(name: str) -> Provider:
    if provider := PROVIDERS.get(fold(name)):
        return provider
    raise Refusal(f'no provider "{name}". Providers: {", ".join(PROVIDERS)}.')
