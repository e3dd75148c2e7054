"""Getting an answer: from the daemon, which is started if need be, or from a one-off process."""

from shim import VERSION, client

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator

    from shim.client import Message, Places


def replies(
    places: "Places", request: bytes, start: bool = True, endless: bool = False
) -> "Iterator[Message]":
    """What the daemon answers. Raises OSError or ValueError where it does not."""
    try:
        connection = client.connect(places)
    except (FileNotFoundError, ConnectionRefusedError):
        if not start:
            raise
        from shim import spawn

        connection = spawn.start_and_connect(places)
    try:
        received, unsent, silences = bytearray(), memoryview(request), 0
        while True:
            try:
                while unsent:
                    unsent = unsent[connection.send(unsent) :]
                chunk = connection.recv(1 << 16)
            except TimeoutError:
                from shim import spawn

                silences += 1
                if spawn.worth_waiting(places, silences * client.PATIENCE):
                    continue
                raise
            if not chunk:
                raise ConnectionResetError("the daemon hung up")
            received += chunk
            silences = 0
            if b"\n" in chunk:
                *lines, received = received.split(b"\n")
                if endless:  # After its first line, a stream may be silent for any time.
                    connection.settimeout(None)
                # The daemon sends empty lines while it works on something slow.
                yield from (client.decode(bytes(line)) for line in lines if line)
    finally:
        connection.close()


def ask(places: "Places", op: str, fields: "Message") -> "Message":
    """The daemon's answer, or that of a one-off process if no daemon of this release gives one."""
    line = client.request(op, fields)
    try:
        reply = next(replies(places, line))
    except (OSError, ValueError):
        reply = {}
    if reply.get("release") != VERSION or reply.get("retired"):
        from shim import spawn

        reply = spawn.once(places, line)
    return client.checked(reply)
