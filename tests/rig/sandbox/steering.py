"""The `mock` command: changes what the mocks say of an account, and shows who paid for what."""

import argparse
import dataclasses
import json
import re
import time
import typing

import msgspec
from prettytable import PrettyTable

from ..backend import Subscription

FIELDS = typing.get_type_hints(Subscription)
EPILOG = """\
ACCOUNT is a name such as work, for both providers, or claude:work or codex:work.

Words in a prompt steer the reply:
  RUN:COMMAND    the model calls its shell tool (RUNBG: does so in the background)
  SLOW:SECONDS   the reply is held back
  SAY:TEXT       the reply is this text
"""


class Finished(Exception):
    """Carries an exit status and a text."""


class Parser(argparse.ArgumentParser):
    """Its help and errors go to the client, not to the server's streams."""

    def print_help(self, file=None):
        raise Finished(0, self.format_help().rstrip())

    def error(self, message):
        fail(f"{message}. See: {self.prog} --help")


def fail(message):
    raise Finished(2, f"mock: {message}")


def percentage(text):
    number = int(text.removesuffix("%"))
    if not 0 <= number <= 100:
        raise argparse.ArgumentTypeError("a percentage is from 0 to 100")
    return number


def make_parser():
    parser = Parser(
        prog="mock",
        description="Steer the made-up subscriptions. With no command, show them.",
        epilog=EPILOG,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.set_defaults(act=show, account=None)
    commands = parser.add_subparsers(metavar="COMMAND")

    def command(word, act, summary, **account):
        added = commands.add_parser(word, help=summary, description=summary)
        added.set_defaults(act=act)
        added.add_argument("account", metavar="ACCOUNT", **account)
        return added

    limiting = command("limit", limit, "make an account meet its five-hour limit")
    limiting.add_argument("--after-tool", action="store_true", help="after its next tool call")
    window = limiting.add_mutually_exclusive_group()
    window.add_argument("--weekly", action="store_true", help="its weekly limit instead")
    window.add_argument(
        "--reset-in", type=int, default=7200, metavar="SECONDS", help="when the limit lifts"
    )
    using = command("used", use, "set how much of its five hours, and of its week, is used")
    using.add_argument("five_hours", type=percentage, metavar="PERCENT")
    using.add_argument("week", type=percentage, nargs="?", metavar="WEEK_PERCENT")
    command("reset", reset, "put one account, or all, back as at the start", nargs="?")
    setting = command("set", set_fields, "set any field of a subscription")
    setting.add_argument("pairs", nargs="+", metavar="FIELD=VALUE", help=", ".join(FIELDS))
    listing = command("requests", requests, "show who paid for each prompt", nargs="?")
    listing.add_argument("--json", action="store_true", help="with each request's whole body")
    return parser


def steer(mocks, words):
    """The exit status and the output of one `mock` command."""
    try:
        args = make_parser().parse_args(words)
        return 0, args.act(mocks, args)
    except Finished as finished:
        return finished.args


def chosen(mocks, wanted):
    """The subscriptions that a name stands for, by (provider, name). No name stands for all."""
    known = {
        (provider, name): subscription
        for provider, mock in mocks.items()
        for name, subscription in list(mock.accounts.items())
        if name  # Requests with no credential are kept under an empty name.
    }
    found = {key: known[key] for key in known if wanted in (None, key[1], ":".join(key))}
    if not found:
        names = ", ".join(dict.fromkeys(name for _, name in known))
        fail(f'no account "{wanted}". Accounts: {names}.')
    return found


def table(headings, rows):
    drawn = PrettyTable(headings, border=False, align="l", left_padding_width=0)
    drawn.right_padding_width = 2
    drawn.add_rows(rows)
    return "\n".join(line.rstrip() for line in drawn.get_string().splitlines()) or "None yet."


def show(mocks, args):
    usual = dataclasses.asdict(Subscription())
    rows = []
    for key, subscription in chosen(mocks, args.account).items():
        short, week = (f"{percent}%" for percent, _ in subscription.windows())
        changed = [
            f"{field}={value}"
            for field, value in dataclasses.asdict(subscription).items()
            if value != usual[field] and field not in ("mode", "used", "since")
        ]
        rows.append([":".join(key), subscription.mode, short, week, " ".join(changed)])
    return table(["ACCOUNT", "MODE", "5H", "7D", "OTHER"], rows)


def change(mocks, args, **values):
    for subscription in chosen(mocks, args.account).values():
        vars(subscription).update(values)
    return show(mocks, args)


def limit(mocks, args):
    mode = "weekly" if args.weekly else "limit"
    when = {"mode": "ok", "after_tool": mode} if args.after_tool else {"mode": mode}
    return change(mocks, args, since=int(time.time()), reset_in=args.reset_in, **when)


def use(mocks, args):
    for subscription in chosen(mocks, args.account).values():
        week = subscription.used[1] if args.week is None else args.week
        subscription.used = (args.five_hours, week)
    return show(mocks, args)


def reset(mocks, args):
    values = vars(Subscription())
    del values["refreshes"]  # The refresh token that the CLI holds must stay valid.
    return change(mocks, args, **values)


def parse_value(text, kind):
    """JSON is taken as such, and anything else as text. Commas divide the items of a tuple."""
    try:
        value = json.loads(text)
    except ValueError:
        value = text
    if (typing.get_origin(kind) or kind) is tuple and not isinstance(value, list):
        value = [parse_value(item, typing.Any) for item in text.split(",")]
    return msgspec.convert(value, kind)


def set_fields(mocks, args):
    values = {}
    for pair in args.pairs:
        field, equals, text = pair.partition("=")
        if field not in FIELDS or not equals:
            fail(f'"{pair}" is not FIELD=VALUE. Fields: {", ".join(FIELDS)}.')
        try:
            values[field] = parse_value(text, FIELDS[field])
        except msgspec.ValidationError as error:
            fail(f"{pair}: {error}.")
    if "used" in values and [type(item) for item in values["used"]] != [int, int]:
        fail("used takes two percentages, such as used=90,40.")
    return change(mocks, args, **values)


def typed_part(prompt):
    """The prompt on one line, without the reminders that Claude puts around it."""
    text = " ".join(re.sub(r"(?s)<system-reminder>.*?</system-reminder>", "", prompt).split())
    return "".join(letter if letter.isprintable() else "?" for letter in text)


def requests(mocks, args):
    accounts = chosen(mocks, args.account)
    turns = [
        {"provider": provider} | dataclasses.asdict(turn) | {"prompt": typed_part(turn.prompt)}
        for provider, mock in mocks.items()
        for turn in mock.turns
        if not args.account or (provider, turn.account) in accounts
    ]
    turns.sort(key=lambda turn: turn["at"])
    if args.json:
        return json.dumps(turns)
    rows = [
        [
            time.strftime("%H:%M:%S", time.localtime(turn["at"])),
            f"{turn['provider']}:{turn['account']}",
            turn["status"],
            turn["prompt"][:200],
        ]
        for turn in turns
    ]
    return table(["TIME", "ACCOUNT", "STATUS", "PROMPT"], rows)
