"""The commands with which a user goes on by hand. A printed one never widens what a run may do."""

import re

from controld import system
from controld.daemon.launches.launch import Launch
from controld.model import Account
from controld.providers.interface import Resumption
from controld.spelling import quote

# Inline JSON, a setting that may hold a credential, or text that a message cannot show as it is.
UNPRINTABLE = re.compile(r"[{\n]|(key|token|secret|password|auth)\w*\s*[=:]|://[^/]*@", re.I)


def command_line(provider: str, args: list[str], plain_args: list[str]) -> str:
    """`plain_args` resume the session with no option, and stand in for `args` where need be."""
    if any(map(UNPRINTABLE.search, args)):
        return with_own_options(provider, plain_args)
    return " ".join(map(quote, [provider, *args]))


def with_own_options(provider: str, plain_args: list[str]) -> str:
    """The placeholder is a syntax error to a shell, so the line cannot be run without them."""
    return " ".join([*map(quote, [provider, *plain_args]), "(with your options)"])


def after_quitting(launch: Launch, target: Account, session: str | None) -> str:
    """For a terminal session that cannot be switched in place."""
    name, arguments = quote(target.full_name), launch.provider.arguments
    own_args = system.command_line(launch.cli.pid)[1:] if launch.cli else None
    plain_args = arguments.resume(session) if session else []
    if own_args == []:
        return (
            f"ctl move {session} {name} --resume"
            if session
            else f"ctl run {name} {target.provider}"
        )
    first = f"ctl move {session} {name} && " if session else f"ctl run {name} "
    if own_args is None or not arguments.parse(own_args, True).restartable:
        return first + with_own_options(target.provider, plain_args)
    cwd, began = launch.receipt.cwd or "/", launch.receipt.at
    resumption = Resumption(session, "", launch.progress, began, cwd, cwd, None, True, False)
    args, _ = arguments.successor(own_args, resumption)
    return first + command_line(target.provider, args, plain_args)
