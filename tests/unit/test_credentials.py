"""A path that leads to a credential is not opened, whatever it is called."""

import pytest

from controld.model import Account
from controld.providers import PROVIDERS
from shim import Refusal


@pytest.mark.parametrize("credential", [".credentials.json", "auth.json"])
def test_settings_that_are_a_link_to_a_credential_are_not_read(tmp_path, credential):
    claude, project, own = PROVIDERS["claude"], tmp_path / "project", tmp_path / "own"
    account = Account("claude", "work", *[str(own)] * 3)
    for folder in project / ".claude", own:
        folder.mkdir(parents=True)
        (folder / "settings.json").symlink_to(tmp_path / credential)
    for name in credential, "plain.json":
        (tmp_path / name).write_text('{"apiKeyHelper": "true"}')
    assert claude.keys.in_settings(account, [], str(project)) == []
    assert claude.keys.in_settings(account, ["--settings", "../plain.json"], str(project)) == [
        "apiKeyHelper in --settings"
    ]
    with pytest.raises(Refusal, match="leads to a credential"):
        claude.hooks.status_command(account)
