"""DuckDB, as an Arrow stream. With " ahead", its threads may run far ahead of the loop."""

import duckdb

from peers.job import Job, Scan


def open_scan(job: Job) -> Scan:
    database = duckdb.connect(config={"threads": job.cores, "autoinstall_known_extensions": False})
    database.execute("SET parquet_metadata_cache = true")
    database.execute("SET enable_progress_bar = false")
    if job.variant.endswith(" ahead"):
        database.execute("SET streaming_buffer_size = '256MB'")
    files, columns = job.files(), job.columns or ["*"]
    return lambda: database.read_parquet(files).select(*columns).to_arrow_reader(job.piece_rows)
