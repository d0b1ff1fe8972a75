"""Times pyarrow writing a FLUX file: python -m peers.write_speed FILE ROWS.

This is DLIO's generator without the drawing of values, so it is if anything faster than that.
"""

import sys
import time

import pyarrow.parquet as pq

from suite.tables import FLUX, draw, to_table


def main(path: str, rows: str) -> None:
    group = to_table(FLUX, draw(FLUX, "uniform", 48, seed=(0,)))
    wall, cpu = time.perf_counter(), time.process_time()
    with pq.ParquetWriter(path, group.schema, compression="none") as writer:
        for _ in range(int(rows) // len(group)):
            writer.write_table(group)
    print(time.perf_counter() - wall, time.process_time() - cpu)


main(*sys.argv[1:])
