"""DuckDB, streaming Arrow, with footers cached and row numbers pushed down."""

import duckdb

from peers.base import Ids, Job, Peer, Pieces, split


class Contender(Peer):
    def __init__(self, job: Job) -> None:
        super().__init__(job)
        self._files = job.files()
        self._database = duckdb.connect(config={"threads": job.threads})
        self._database.execute("SET parquet_metadata_cache = true")
        self._database.execute("SET enable_progress_bar = false")

    def _query(self, path: str, condition: str = "") -> Pieces:
        """Through `sql`, since `execute` copies the rows once more on their way to Arrow."""
        quoted = path.replace("'", "''")
        rows = self._database.sql(f"FROM read_parquet('{quoted}') {condition}")
        yield from rows.to_arrow_reader(self.job.piece_rows)

    def scan(self, files: int) -> Pieces:
        for path in self._files[:files]:
            yield from self._query(path)

    def take(self, ids: Ids) -> Pieces:
        for index, rows in split(ids, self.job.file_rows):
            wanted = ", ".join(map(str, rows))
            yield from self._query(self._files[index], f"WHERE file_row_number IN ({wanted})")
