"""The command line of `bin/sandbox`."""

import argparse
import os
import re
import sys

from . import Failure, client, keeper

WELCOME = """\
This is a throwaway home with the real claude and codex. Its accounts ({accounts}) are made up.
A mock answers every prompt with the name of the account that paid. Try:

  ctl list                             see the accounts and their limits
  ctl bind work; claude -p hello       bind this directory to an account
  ctl pool own work spare --mode auto  let sessions move between two accounts
  claude                               say something, then type: !mock limit work
  mock requests                        see which account paid for each prompt
  mock --help                          see what else the mocks can do

`exit` deletes all of it.
"""
BARE_WELCOME = "turnout is not set up in this home yet. Begin with: ctl enable; exec bash\n"


def plain_name(text):
    if not re.fullmatch(r"\w[\w-]{0,39}", text, re.ASCII):
        raise argparse.ArgumentTypeError(f"{text!r} is no name. Use up to 40 letters and digits.")
    return text


def make_parser():
    parser = argparse.ArgumentParser(
        prog="bin/sandbox",
        description="Try turnout with made-up accounts. With no command, this opens a shell in a "
        "sandbox that ends with it.",
    )
    parser.set_defaults(act=shell, accounts=["work", "spare"], bare=False)
    commands = parser.add_subparsers(metavar="COMMAND")

    def command(word, act, summary, named=True):
        added = commands.add_parser(word, help=summary, description=summary)
        added.set_defaults(act=act)
        if named:
            added.add_argument("name", type=plain_name, metavar="NAME")
        return added

    for opening in (
        command("shell", shell, "open a shell in a sandbox that ends with it", named=False),
        command("start", start, "start a sandbox that stays up"),
    ):
        opening.add_argument(
            "--accounts",
            type=lambda text: [plain_name(name) for name in text.split(",")],
            default=["work", "spare"],
            metavar="A,B",
            help="the accounts besides main (default: work,spare)",
        )
        opening.add_argument("--bare", action="store_true", help="do not set turnout up")
    running = command("run", run, "run a command, a quoted line of shell, or else a shell")
    steering = command("mock", mock, "steer the mocks, or see who paid")
    for each in running, steering:
        each.add_argument("words", nargs=argparse.REMAINDER, metavar="...")
    typing = command("type", type_line, "type a line and Return in the sandbox's tmux")
    typing.add_argument("line", metavar="LINE")
    pressing = command("keys", press_keys, "press keys there, such as Escape or C-c")
    pressing.add_argument("keys", nargs="+", metavar="KEY")
    showing = command("screen", show_screen, "print its screen")
    showing.add_argument("--until", default="", metavar="PATTERN", help="first wait for this")
    showing.add_argument("--timeout", type=float, default=60, metavar="SECONDS")
    for each in typing, pressing, showing:
        each.add_argument(
            "-t",
            "--terminal",
            type=plain_name,
            default="first",
            help="which tmux session; a new name opens one (default: first)",
        )
    command("list", list_sandboxes, "list this checkout's sandboxes", named=False)
    command("stop", stop, "end a sandbox's processes and delete its files")
    return parser


def shell(args):
    with keeper.keep(f"shell-{os.getpid()}", args.accounts, args.bare) as (root, _):
        print(WELCOME.format(accounts=", ".join(["main", *args.accounts])), flush=True)
        if args.bare:
            print(BARE_WELCOME, flush=True)
        return client.run(root, ["bash"])


def start(args):
    root = keeper.keep_in_background(args.name, args.accounts, args.bare)
    print(f"{args.name} is up in {root}. End it with: bin/sandbox stop {args.name}")


def run(args):
    argv = ["bash", "-c", *args.words] if len(args.words) == 1 else args.words
    return client.run(keeper.root_of(args.name), argv or ["bash"])


def ask(args, op, **fields):
    return client.ask(keeper.root_of(args.name), op, **fields)


def mock(args):
    return ask(args, "mock", words=args.words)


def type_line(args):
    return ask(args, "type", terminal=args.terminal, line=args.line)


def press_keys(args):
    return ask(args, "keys", terminal=args.terminal, keys=args.keys)


def show_screen(args):
    return ask(args, "screen", terminal=args.terminal, pattern=args.until, timeout=args.timeout)


def list_sandboxes(_):
    for name, record in keeper.running().items():
        print(f"{name}\t{record['pid']}\t{record['root']}")


def stop(args):
    ask(args, "stop")
    keeper.wait_until_gone(args.name)


if __name__ == "__main__":
    arguments = make_parser().parse_args()
    try:
        sys.exit(arguments.act(arguments))
    except Failure as failure:
        sys.exit(f"sandbox: {failure}")
    except KeyboardInterrupt:
        sys.exit(130)
