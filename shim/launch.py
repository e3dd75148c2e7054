"""The whole hot path: ask the daemon, write the receipt, exec."""

import _signal
import posix
import sys

from shim import Refusal, client, say
from shim.ask import ask
from shim.plan import execute, write_receipt

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import NoReturn

    from shim.client import Places


def locale_was_coerced() -> bool:
    if sys.version_info >= (3, 15):
        import ctypes

        ctypes.pythonapi.PyConfig_Get.restype = ctypes.py_object
        return bool(ctypes.pythonapi.PyConfig_Get(b"coerce_c_locale"))
    # Until UTF-8 mode became the default, the same C locale switched that on.
    return bool(sys.flags.utf8_mode) and not posix.environ.get(b"LC_ALL")


def undo_locale_coercion() -> None:
    """Under the C locale Python sets LC_CTYPE for itself and for everything that it starts."""
    if posix.environ.get(b"LC_CTYPE") not in (b"C.UTF-8", b"C.utf8", b"UTF-8"):
        return
    try:
        with open("/proc/self/environ", "rb", 0) as original:
            given = [
                entry[9:]
                for entry in original.read().split(b"\0")
                if entry.startswith(b"LC_CTYPE=")
            ]
    except OSError:
        if not locale_was_coerced():
            return
        given = []
    if given:
        posix.putenv(b"LC_CTYPE", given[0])
        posix.environ[b"LC_CTYPE"] = given[0]
    else:
        posix.unsetenv(b"LC_CTYPE")
        del posix.environ[b"LC_CTYPE"]


def main(places: "Places", provider: str, bundled: bool = False) -> "NoReturn":
    """`bundled`: the first argument is the binary to run, as an editor's extension passes it."""
    if _signal.getsignal(_signal.SIGINT) is _signal.default_int_handler:
        _signal.signal(_signal.SIGINT, _signal.SIG_DFL)
    undo_locale_coercion()
    args = [client.native(word) for word in sys.argv[1:]]
    request = client.caller()
    request["binary"] = client.text(args.pop(0)) if bundled and args else None
    request.update(
        provider=provider,
        args=list(map(client.text, args)),
        tty=posix.isatty(0) and posix.isatty(1),
    )
    try:
        if request["env"].get("TURNOUT_OFF", "").lower() in ("1", "true", "yes", "on"):
            from shim import off

            execute(off.plan(places, request), args)
        plan = ask(places, "launch", request)
        if plan.get("again"):
            plan = ask(places, "launch", request | {"patient": True})
        if plan.get("wrap"):
            from shim import wrap

            wrap.run(places, request, plan, args)
    except Refusal as refusal:
        say(str(refusal))
        posix._exit(refusal.status)
    for line in plan["say"]:
        say(line)
    write_receipt(plan)
    execute(plan, args)
