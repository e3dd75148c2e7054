"""`codex login`, with a way to finish it from a browser on another machine. Nothing here is logged or shown again."""

import os
import re
import select
import subprocess
import sys
from urllib.parse import parse_qs, urljoin, urlsplit

from controld.providers.interface import Env
from shim import Refusal, say

PORT = 1455
SERVERS = (f"localhost:{PORT}", f"127.0.0.1:{PORT}")
HINT = (
    f"if the browser is on another machine, it ends on a page at localhost:{PORT} that fails to load. "
    "Paste that page's address here."
)


def on_login_server(address: str) -> str | None:
    """The path and query, if the address is on Codex's login server."""
    try:
        url = urlsplit(address)
    except ValueError:
        return None
    fits = url.scheme == "http" and url.netloc in SERVERS and re.fullmatch(r"[!-~]+", address)
    return f"{url.path}?{url.query}" if fits else None


def callback(pasted: str, state: str) -> str:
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
    """The request that the browser could not make, and the one redirect that tells Codex to finish."""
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
        said, state, sources = b"", None, [login.stderr.fileno()]
        while True:
            if 0 in select.select(sources, [], [])[0]:
                if not (pasted := sys.stdin.readline()):
                    sources.remove(0)
                elif pasted.strip() and state:
                    try:
                        deliver(callback(pasted, state))
                    except Refusal as refusal:
                        say(str(refusal))
            elif data := os.read(sources[0], 1 << 16):
                os.write(2, data)
                said += data
                if not state and (found := re.search(rb"[?&]state=([^&\s]+)[&\s]", said)):
                    state = parse_qs(f"state={found[1].decode()}")["state"][0]
                    sources.append(0)
                    say(HINT)
            else:
                return login.wait()
