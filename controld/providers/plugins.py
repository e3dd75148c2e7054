"""Marketplaces and plugins as settings that can be copied. Both CLIs name a plugin NAME@MARKET."""

import re

from controld.providers.sharing import PLUGINS, Edit, Key, Setting

MARKETPLACE, PLUGIN = "marketplace", "plugin"
# The user name in an ssh address is no credential, but one in a web address usually is.
CREDENTIAL_IN_ADDRESS = re.compile(r"^https?://[^/]*@|://[^/]*:[^/]*@|://.*\?")


def marketplace(name: str, source: list[str] | None) -> Setting:
    """`source` is the arguments with which the CLI adds it, or None where it has none."""
    objection = None
    if source is None:
        objection = "the CLI has no command that adds one of its kind"
    elif CREDENTIAL_IN_ADDRESS.search(source[0]):
        objection = "its address may hold a credential. Add it yourself"
    return Setting(
        item="plugins",
        file=PLUGINS,
        path=(MARKETPLACE, name),
        value=source,
        kind=MARKETPLACE,
        name=name,
        guarded=source or True,
        objection=objection,
    )


def marketplace_command(edit: Edit) -> list[str]:
    """Both CLIs use the same words for this."""
    if edit.verb == "remove":
        return ["plugin", "marketplace", "remove", edit.setting.name]
    return ["plugin", "marketplace", "add", *edit.setting.value]


def plugin(name: str, version: str | None) -> Setting:
    return Setting(
        item="plugins",
        file=PLUGINS,
        path=(PLUGIN, name),
        value=True,
        revision=version,
        kind=PLUGIN,
        name=name,
        guarded=True,
        needs=(PLUGINS, MARKETPLACE, marketplace_of(name)),
    )


def marketplace_of(plugin_name: str) -> str:
    return plugin_name.rpartition("@")[2]


def off_switch(file: str, path: Key, name: str) -> Setting:
    """The `false` at `path` that disables an installed plugin."""
    return Setting(
        item="plugins",
        file=file,
        path=path,
        value=False,
        when_removed=True,
        kind="off switch of plugin",
        name=name,
        guarded=True,
        follows=(PLUGINS, PLUGIN, name),
    )
