"""Reading many transcripts at once, in forked processes.

A pool from the standard library would outlive a parent that is killed. These end at their next
write, because their pipe is then broken.
"""

import contextlib
import os
import select
import signal
from collections.abc import Iterator
from typing import BinaryIO, NoReturn

import msgspec

from controld.ledger import transcripts
from controld.ledger.transcripts import Job, Result
from shim import FAILED, Refusal

BATCH = 64 << 20  # Bytes of transcript whose requests are stored in one transaction.
FILE_COST = 20_000  # Opening a file takes as long as reading this many bytes.
WORTH_FORKING = 8 << 20
MOST_READERS = 6
Batch = list[tuple[Job, Result]]
RESULTS = msgspec.msgpack.Decoder(list[Result])


def weight(jobs: list[Job]) -> int:
    return sum(job.unread + FILE_COST for job in jobs)


def divided(jobs: list[Job], size: int) -> list[list[Job]]:
    batches: list[list[Job]] = []
    room = 0
    for job in jobs:
        if room <= 0:
            batches.append([])
            room = size
        batches[-1].append(job)
        room -= job.unread + FILE_COST
    return batches


def serve(batches: list[list[Job]], pipe: int) -> NoReturn:
    try:
        os.closerange(0, pipe)
        os.nice(10)  # Launches and the user's own work come first.
        with open(pipe, "wb") as output:
            for batch in batches:
                data = msgspec.msgpack.encode([transcripts.read(job) for job in batch])
                output.write(len(data).to_bytes(8) + data)
                output.flush()
    finally:
        os._exit(0)


def receive(pipe: BinaryIO) -> list[Result]:
    try:
        return RESULTS.decode(pipe.read(int.from_bytes(pipe.read(8))))
    except msgspec.DecodeError:
        raise Refusal(
            "a process that read transcripts ended early. Nothing was lost: try again.", FAILED
        ) from None


def collect(pending: dict[BinaryIO, list[list[Job]]]) -> Iterator[Batch]:
    while waiting := [pipe for pipe, batches in pending.items() if batches]:
        for pipe in select.select(waiting, [], [])[0]:
            yield list(zip(pending[pipe].pop(0), receive(pipe), strict=True))


def stop(child: int) -> None:
    with contextlib.suppress(ProcessLookupError, ChildProcessError):
        os.kill(child, signal.SIGKILL)
        os.waitpid(child, 0)


@contextlib.contextmanager
def reading(jobs: list[Job]) -> Iterator[Iterator[Batch]]:
    """Starts to read at once, and gives the results as they come."""
    if weight(jobs) < WORTH_FORKING:
        yield iter([[(job, transcripts.read(job)) for job in jobs]])
        return
    count = min(os.cpu_count() or 1, MOST_READERS)
    batches = divided(jobs, min(BATCH, weight(jobs) // count))
    pending: dict[BinaryIO, list[list[Job]]] = {}
    with contextlib.ExitStack() as cleanup:
        for number in range(count):
            ours, theirs = os.pipe()
            child = os.fork()
            if not child:
                serve(batches[number::count], theirs)
            os.close(theirs)
            cleanup.callback(stop, child)
            pending[cleanup.enter_context(open(ours, "rb"))] = batches[number::count]
        yield collect(pending)
