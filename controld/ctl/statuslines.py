"""Installing the line that shows the account, and taking it out again.

Claude's goes into its settings. The status line that the user had becomes the hook's argument, so
it goes on running, and the settings alone can restore it. Codex's footer is given to each launch.
The label of a tmux pane goes into tmux's config.
"""

import os
import shlex
import shutil
import subprocess

from controld.accounts import launching
from controld.accounts.registry import Registry
from controld.ctl import output, scripts, shells
from controld.model import Account
from controld.providers.interface import Provider
from controld.store import files, records
from controld.store.places import Places
from controld.text import tilde

# The test keeps a second `source-file` from adding the label twice.
PANE_LABEL = b"""\
if -F '#{m:*@turnout_account*,#{pane-border-format}}' '' {
    set -ag pane-border-format '#{?@turnout_account, [#{@turnout_account}] ,}'
}
if -F '#{==:#{pane-border-status},off}' 'set -g pane-border-status top'
"""


def current(places: Places, provider: Provider, account: Account) -> tuple[bool, str | None]:
    """Whether turnout's status line is in the account's settings, and the user's own command."""
    assert provider.hooks
    command = provider.hooks.status_command(account)
    hook = shlex.quote(scripts.hook_of(places, provider))
    if command is None or not f"{command} ".startswith(f"{hook} "):
        return False, command
    arguments = shlex.split(command)[1:]
    return True, arguments[0] if arguments else None


def installed(places: Places, provider: Provider, account: Account) -> bool:
    if not provider.hooks:
        return os.path.exists(launching.footer_marker(places, provider.name))
    return current(places, provider, account)[0]


def save(provider: Provider, account: Account, command: str | None) -> str:
    """Returns the file that it wrote, under the CLI's lock so that no write of the CLI is lost."""
    assert provider.hooks
    path, _ = provider.hooks.with_status_command(account, command)
    lock = next(file.lock for file in provider.sharing.files(account) if file.path == path)
    os.makedirs(account.dir, 0o700, exist_ok=True)
    with lock(path):
        files.write(*provider.hooks.with_status_command(account, command))
    return tilde(path)


def install(registry: Registry, provider: Provider, accounts: list[Account]) -> None:
    places = registry.places
    if not provider.hooks:
        marker = launching.footer_marker(places, provider.name)
        if not os.path.exists(marker):
            files.write(marker, b"While this file exists, the footer shows the account.\n")
            output.line(f"{provider.label}'s footer shows the account from the next launch on")
        return
    hook = scripts.hook_of(places, provider)
    for account in accounts:  # Settings that do not parse stop it before anything is written.
        current(places, provider, account)
    scripts.write(places, hook, "hook", provider.name)
    for account in accounts:
        is_installed, own = current(places, provider, account)
        if not is_installed:
            command = shlex.join([hook, own] if own else [hook])
            output.line(f"Installed the status line in {save(provider, account, command)}")


def uninstall(registry: Registry, provider: Provider) -> None:
    if not provider.hooks:
        files.remove(launching.footer_marker(registry.places, provider.name))
        return
    for account in registry.of(provider.name):
        is_installed, own = current(registry.places, provider, account)
        if is_installed:
            output.line(f"Restored the status line in {save(provider, account, own)}")


def tmux_configs(home: str) -> list[str]:
    config_home = os.environ.get("XDG_CONFIG_HOME") or f"{home}/.config"
    return [f"{home}/.tmux.conf", f"{config_home}/tmux/tmux.conf"]


def could_use_pane_label(home: str) -> bool:
    """Whether the user seems to use tmux, and does not show the account there yet."""
    configs = [text for text in map(files.read, tmux_configs(home)) if text is not None]
    uses_tmux = bool(os.environ.get("TMUX") or configs) and bool(shutil.which("tmux"))
    return uses_tmux and not any(b"@turnout_account" in text for text in configs)


def install_pane_label(home: str) -> None:
    paths = tmux_configs(home)
    path = next(filter(os.path.exists, paths), paths[0])
    shells.add_block(path, shells.BEGIN + PANE_LABEL + shells.END)
    output.line(f"Installed the pane label in {tilde(path)}")
    tmux = shutil.which("tmux")
    if tmux and os.environ.get("TMUX"):  # The running server has already read its config.
        subprocess.run(
            [tmux, "source-file", "-"], input=PANE_LABEL, capture_output=True, check=False
        )


def uninstall_pane_label(home: str) -> None:
    for path in tmux_configs(home):
        if PANE_LABEL in (files.read(path) or b""):
            # A file that holds nothing but the label is one that `install_pane_label` made.
            shells.remove_block(path, records.Addition(created=[path]))
            output.line(f"Removed the pane label from {tilde(path)}. It goes when tmux restarts.")
