"""Takes a CLI's place where only process mechanics matter.

It reports how it was started, and does as DO says.
"""

import _signal
import json
import os
import sys
import time

if "app-server" in sys.argv or "--safe-mode" in sys.argv:  # A probe.
    sys.exit(1)

umask = os.umask(0)
descriptors = [number for number in range(64) if os.path.exists(f"/dev/fd/{number}")]
do = os.environ.get("DO", "").split()
report = {
    "pid": os.getpid(),
    "args": sys.argv[1:],
    "env": dict(os.environ),
    "stdin": sys.stdin.buffer.read().hex() if "read" in do else None,
    "descriptors": descriptors,
    "mask": sorted(_signal.pthread_sigmask(_signal.SIG_BLOCK, ())),
    "ignored": [number for number in range(1, 32) if _signal.getsignal(number) == _signal.SIG_IGN],
    "umask": umask,
}
if "count" in do:
    received = []
    for number in _signal.SIGINT, _signal.SIGTERM:
        _signal.signal(number, lambda number, _: received.append(number))
    open(os.path.expanduser("~/counting"), "w").close()
print(json.dumps(report), flush=True)
match do:
    case ["exit", status]:
        sys.exit(int(status))
    case ["die", number]:
        _signal.signal(int(number), _signal.SIG_DFL)
        os.kill(os.getpid(), int(number))
    case ["sleep"]:
        _signal.signal(_signal.SIGINT, _signal.SIG_DFL)
        time.sleep(600)
    case ["count"]:
        while not received:
            time.sleep(0.01)
        time.sleep(0.5)  # Time for a second signal, which should not come.
        os.write(2, f"received {received}\n".encode())
        sys.exit(7)
