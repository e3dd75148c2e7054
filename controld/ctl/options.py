"""The arguments that several commands take."""

TYPE_CHECKING = False  # Importing typing would slow every report.
if TYPE_CHECKING:
    from argparse import ArgumentParser
    from typing import Any


ACCOUNT_OR_POOL = "an account or a pool: its name, or PROVIDER:NAME"


def with_json(parser: "ArgumentParser") -> None:
    parser.add_argument("--json", action="store_true", help="print one JSON object")


def with_account(parser: "ArgumentParser", name: str = "name", **settings: "Any") -> None:
    settings.setdefault(
        "help", "an account: its name or a beginning of it, PROVIDER:NAME, or default"
    )
    parser.add_argument(name, metavar="NAME", **settings)


def with_session(parser: "ArgumentParser", **settings: "Any") -> None:
    parser.add_argument(
        "session", metavar="SESSION", help="an id, a beginning of one, or last", **settings
    )


def with_device_auth(parser: "ArgumentParser") -> None:
    parser.add_argument(
        "--device-auth",
        action="store_true",
        help="sign in with a code, where the CLI has that route",
    )
