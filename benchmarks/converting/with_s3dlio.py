"""s3dlio on the Parquet itself. It decodes whole row groups, each of which is a batch here."""

import itertools
import random

import pyarrow as pa
import s3dlio

from converting.job import Job, Stream, ahead
from converting.kinds import Batch


def batches(job: Job) -> Stream:
    scheme = "" if job.remote else "direct://" if job.settings["direct"] else "file://"
    kind, place = job.kind, scheme + job.address

    def tensors(ipc: object) -> Batch:
        return kind.tensors(kind.records(pa.ipc.open_stream(pa.py_buffer(ipc)).read_all()))

    files = [f"{place}/{name}" for name in job.names]
    groups = list(itertools.product(files, range(kind.file_rows // kind.group_rows)))
    random.Random(0).shuffle(groups)
    left, threads = groups[job.state or 0 :], job.settings["threads"]
    read = ahead(lambda group: tensors(s3dlio.parquet_get_rg(*group)), left, threads)
    return Stream(read, lambda steps: steps)
