import functools
import sys

from . import alerts, bulk, interfaces, peers, real, sharing, shells, tokens
from .homes import SIZES

PARTS = {name: functools.partial(interfaces.run, name) for name in SIZES}
PARTS |= {"real": real.run, "bulk": bulk.run, "peers": peers.run, "shells": shells.run}
PARTS |= {"alerts": alerts.run}
PARTS |= {"tokens": tokens.run, "tokens-x10": tokens.run_large, "sharing": sharing.run}

if unknown := set(sys.argv[1:]) - set(PARTS):
    sys.exit(f"No part {unknown.pop()}. Parts: {', '.join(PARTS)}.")
for part in sys.argv[1:] or PARTS:
    PARTS[part]()
