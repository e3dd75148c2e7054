"""The daemon's messages and its socket, for the shims and `ctl`.

The public `socket` and `json` modules would double the time of a launch, so this uses the C modules
behind them.
"""

import _json
import _socket
import posix
import sys

from shim import FAILED, PROTOCOL, VERSION, Refusal

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

    Message = dict[str, Any]
    Places = dict[str, str]

SOCKET = "controld.sock"
LONGEST_ADDRESS = 100  # sun_path holds 104 bytes on macOS and 108 on Linux.
PATIENCE = 0.4  # Seconds of silence after which a client looks at what the daemon is doing.


class _Defaults:
    strict = True
    object_hook = object_pairs_hook = array_hook = None
    parse_float = parse_constant = float
    parse_int = int


def encode(message: "Message", spaced: bool = False) -> bytes:
    colon, comma = (": ", ", ") if spaced else (":", ",")
    write = _json.make_encoder(
        None, repr, _json.encode_basestring_ascii, None, colon, comma, False, False, False
    )
    return "".join(write(message, 0)).encode() + b"\n"


def decode(line: bytes) -> "Message":
    if not line.startswith(b"{"):
        raise ValueError("not a JSON object")
    try:
        message: Message = _json.make_scanner(_Defaults)(line.decode(), 0)[0]  # type: ignore[arg-type]
    except (StopIteration, SystemError) as error:
        # This is how the scanner fails without the json package around it.
        raise ValueError("not JSON") from error
    return message


def text(raw: bytes) -> str:
    """Bytes as the protocol carries them. Those that are not UTF-8 become lone surrogates."""
    return raw.decode("utf-8", "surrogateescape")


def raw(value: str) -> bytes:
    return value.encode("utf-8", "surrogateescape")


def native(value: str) -> bytes:
    """The bytes behind one of Python's own strings from the system."""
    return value.encode(sys.getfilesystemencoding(), "surrogateescape")


def caller() -> "Message":
    try:
        cwd = text(posix.getcwdb())
    except OSError:
        cwd = None
    return {
        "pid": posix.getpid(),
        "cwd": cwd,
        "env": {text(key): text(value) for key, value in posix.environ.items()},
    }


def at_socket(state: str, action: "Callable[[bytes], object]") -> None:
    """Connects or binds, from inside the directory where its path is too long for an address."""
    address = raw(f"{state}/{SOCKET}")
    if len(address) <= LONGEST_ADDRESS:
        action(address)
        return
    here = posix.open(".", getattr(posix, "O_PATH", posix.O_RDONLY))
    try:
        posix.chdir(raw(state))
        action(raw(SOCKET))
    finally:
        posix.fchdir(here)
        posix.close(here)


def connect(places: "Places") -> _socket.socket:
    connection = _socket.socket(_socket.AF_UNIX)
    connection.settimeout(PATIENCE)
    try:
        at_socket(places["state"], connection.connect)
    except OSError:
        connection.close()
        raise
    return connection


def request(op: str, fields: "Message") -> bytes:
    return encode({"op": op, "version": PROTOCOL, "release": VERSION, "pulse": True, **fields})


def checked(reply: "Message") -> "Message":
    if "error" in reply:
        raise Refusal(reply["error"], reply.get("status", FAILED))
    return reply
