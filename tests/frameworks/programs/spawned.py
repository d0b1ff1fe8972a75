"""A job of torch.multiprocessing.spawn, whose ranks are handed a loader that the parent made."""

import os

import torch
from common import dataset, ids, observed, report
from torch.utils.data import DataLoader


def with_budget(batch):
    info = torch.utils.data.get_worker_info()
    return batch | {"budget": info and info.dataset.stats()["memory"]["limit_bytes"]}


def main(rank, source, alone):
    store = torch.distributed.TCPStore(os.environ["MASTER_ADDR"], int(os.environ["MASTER_PORT"]))
    torch.distributed.init_process_group("gloo", store=store, rank=rank, world_size=2)
    observed["epoch"] = ids(source)
    batches = list(DataLoader(source, None, num_workers=1, multiprocessing_context="spawn"))
    observed["epoch of a spawned worker"] = ids(batches)
    observed["budgets"] = [alone, source.stats()["memory"]["limit_bytes"], batches[0]["budget"]]
    torch.distributed.barrier()
    torch.distributed.destroy_process_group()
    observed["state"] = source.state_dict()
    report(rank)


if __name__ == "__main__":
    source = dataset(8, shuffle="files", transform=with_budget)
    torch.multiprocessing.spawn(main, (source, source.stats()["memory"]["limit_bytes"]), nprocs=2)
