"""`codex login`, with a way to finish it from a browser on another machine.

The pasted address holds a one-time code, so it is never logged or shown again.
"""

import os
import re
import select
import subprocess
import sys
from urllib.parse import parse_qs, unquote_plus, urljoin, urlsplit

from controld.providers.interface import Env
from shim import Refusal, say

PORT = 1455
SERVERS = (f"localhost:{PORT}", f"127.0.0.1:{PORT}")
STDIN = 0
STATE_IN_LINK = re.compile(rb"[?&]state=([^&\s]+)[&\s]")
HINT = (
    f"if the browser is on another machine, it ends on a page at localhost:{PORT} that fails to "
    "load. Paste that page's address here."
)


def on_login_server(address: str) -> str | None:
    """The path and query, if the address is on Codex's login server."""
    try:
        url = urlsplit(address)
    except ValueError:
        return None
    plain_ascii = re.fullmatch(r"[!-~]+", address)
    if url.scheme == "http" and url.netloc in SERVERS and plain_ascii:
        return f"{url.path}?{url.query}"
    return None


def callback(pasted: str, state: str) -> str:
    """The path and query of a pasted address, if it belongs to the sign-in with this `state`."""
    pasted = pasted.strip().strip("\"'")
    target = on_login_server(pasted if "://" in pasted[:10] else f"http://{pasted}")
    if not target or urlsplit(target).path != "/auth/callback":
        raise Refusal(f"that is not the address. It begins http://localhost:{PORT}/auth/callback.")
    if parse_qs(urlsplit(target).query).get("state") != [state]:
        raise Refusal(
            "that address is from another sign-in. Open the link above, and paste where it ends."
        )
    return target


def deliver(target: str | None) -> None:
    """Makes the request that the browser could not, and follows the redirect that ends it."""
    import http.client

    for _ in range(2):
        if not target:
            return
        connection = http.client.HTTPConnection("127.0.0.1", PORT, timeout=60)
        try:
            connection.request("GET", target)
            location = connection.getresponse().getheader("location")
        except (OSError, http.client.HTTPException):
            raise Refusal(
                "Codex's login server did not take the address. Try the sign-in again."
            ) from None
        finally:
            connection.close()
        target = location and on_login_server(urljoin(f"http://localhost:{PORT}/", location))


def run(command: list[str], env: Env, device: bool) -> int:
    if device:
        return subprocess.call([*command, "login", "--device-auth"], env=env)
    with subprocess.Popen(
        [*command, "login"], env=env, stdin=subprocess.DEVNULL, stderr=subprocess.PIPE
    ) as login:
        assert login.stderr
        relay(login.stderr.fileno())
        return login.wait()


def relay(messages: int) -> None:
    """Shows Codex's messages until they end. Once its link is shown, takes pasted addresses too."""
    shown = b""
    state = None
    sources = [messages]
    while True:
        readable, _, _ = select.select(sources, [], [])
        if STDIN in readable:
            pasted = sys.stdin.readline()
            if not pasted:
                sources.remove(STDIN)
            elif pasted.strip() and state:
                try:
                    deliver(callback(pasted, state))
                except Refusal as refusal:
                    say(str(refusal))
            continue
        data = os.read(messages, 1 << 16)
        if not data:
            return
        os.write(2, data)
        shown += data
        link = None if state else STATE_IN_LINK.search(shown)
        if link:
            state = unquote_plus(link[1].decode())
            sources.append(STDIN)
            say(HINT)
