"""A stand-in that keeps sessions as Claude does, for the soak.

Each start adds one numbered line to its transcript. With -p it prints its dir and how many lines it
found, unless LIMIT makes a first attempt meet a limit. Without, it stays idle until it is stopped.
"""

import os
import sys
import time

args = sys.argv[1:]
if "--safe-mode" in args:  # A probe.
    sys.exit(1)
home = os.environ.get("CLAUDE_CONFIG_DIR") or os.environ["HOME"] + "/.claude"
flag = next((flag for flag in ("--resume", "--session-id") if flag in args), None)
if "-p" in args and not flag:
    print(home, 0)
    sys.exit()
session = args[args.index(flag) + 1] if flag else "00000000-0000-4000-8000-000000000000"
folder = f"{home}/projects/" + "".join(c if c.isalnum() else "-" for c in os.getcwd())
os.makedirs(folder, exist_ok=True)
now = time.time()
stamp = time.strftime("%Y-%m-%dT%H:%M:%S", time.gmtime(now)) + f".{int(now % 1 * 1000):03}Z"
with open(f"{folder}/{session}.jsonl", "a+") as transcript:
    transcript.seek(0)
    found = transcript.read().count('"user"')
    transcript.write(
        f'{{"type":"user","timestamp":"{stamp}","cwd":"{os.getcwd()}","message":{{"content":"{found}"}}}}\n'
    )
    if os.environ.get("LIMIT") and not found:
        info = f'{{"rate_limit_info":{{"rateLimitType":"five_hour","resetsAt":{now + 0.3}}}}}'
        error = f'"isApiErrorMessage":true,"apiError":"usage_limit_reached","apiErrorParams":{info}'
        transcript.write(f'{{"type":"assistant","timestamp":"{stamp}",{error}}}\n')
        sys.exit(1)
if "-p" in args or "--print" in args:
    print(home, found)
    sys.exit()
with open(os.environ["HOME"] + "/starts", "a") as starts:
    starts.write(f"{found}\n")
os.makedirs(f"{home}/sessions", exist_ok=True)
with open(f"{home}/sessions/{os.getpid()}.json", "w") as record:
    record.write(f'{{"sessionId":"{session}","status":"idle","startedAt":{now * 1000}}}')
time.sleep(3600)
