"""Serves one contender: python -m peers MODULE KEY=VALUE... See suite/session.py."""

import importlib
import sys

import xxhash

from peers.base import Batch, Job


def report(batch: Batch) -> None:
    print("batch", flush=True)
    hashes = [0] * len(batch[0])
    for column in batch:
        hashes = list(map(xxhash.xxh3_64_intdigest, column, hashes))
    print(*hashes)


def main() -> None:
    module = importlib.import_module(f"peers.{sys.argv[1]}")
    job = Job(sys.argv[2:])
    contender = None
    print("ready", flush=True)
    for line in sys.stdin:
        verb, rows = line.split()
        contender = contender or module.Contender(job)
        done = 0
        for batch in contender.batches(int(rows)):
            done += len(batch[0])
            if verb == "check":
                report(batch)
        batch = None
        print("done", done, flush=True)


main()
