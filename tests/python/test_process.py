"""Forks, signals and the interpreter's end, each in a process of its own."""

import dataclasses
import pickle
import threading

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from harness import write_dataset
from support.mock_s3 import MockS3
from support.s3 import s3_environment

import pqfeed


def mock_of(folder):
    return MockS3({f"data/{file.name}": file.read_bytes() for file in folder.iterdir()})


def options_for(server):
    return pqfeed.S3Options(f"http://127.0.0.1:{server.port}", "us-east-1", "key", "secret")


def test_a_child_forked_while_the_parent_prefetches_reads_for_itself(script, numbered):
    code = """
        import os, sys, pqfeed
        loader = pqfeed.Loader(pqfeed.Dataset(sys.argv[1], reader="reopen"), 10, prefetch=8)
        for _ in range(10):
            batches = iter(loader)
            held = next(batches)
            if os.fork() == 0:
                try:
                    next(batches)
                except pqfeed.ForkError:
                    assert held["id"][9] == 9
                    del held, batches
                    assert [batch["id"][0] for batch in loader] == list(range(0, 100, 10))
                    sys.exit(7)
                sys.exit(1)
            print(os.waitstatus_to_exitcode(os.wait()[1]), next(batches)["id"][0], flush=True)
    """
    assert script(code, numbered).splitlines() == ["7 10"] * 10


def test_the_interpreter_ends_cleanly_in_the_midst_of_reads(script, numbered):
    code = """
        import sys, threading, pqfeed
        dataset = pqfeed.Dataset(sys.argv[1], reader="reopen")
        busy = threading.Barrier(3)
        def forever(read):
            read()
            busy.wait()
            while True:
                read()
        for read in (lambda: dataset[:], lambda: list(pqfeed.Loader(dataset, 50))):
            threading.Thread(target=forever, args=[read], daemon=True).start()
        busy.wait()
        batches = iter(pqfeed.Loader(dataset, 1, prefetch=99))
        print(next(batches)["id"][0])
    """
    assert script(code, numbered) == "0"


@pytest.mark.parametrize("wait", ["dataset.take([0] * 50_000)", "next(iter(loader))"])
def test_ctrl_c_interrupts_a_wait_during_which_other_threads_run(script, tmp_path, wait):
    # `reopen` decodes a whole row group for each sample, so either wait would take minutes.
    data = write_dataset(tmp_path, [50_000], width=32, row_group_size=50_000, use_dictionary=False)
    code = f"""
        import os, signal, sys, threading, time, pqfeed
        signal.signal(signal.SIGINT, signal.default_int_handler)
        dataset = pqfeed.Dataset(sys.argv[1], reader="reopen")
        loader = pqfeed.Loader(dataset, 50_000, threads=1)
        def interrupt():
            while dataset.stats()["io"]["opens"] < 5:
                time.sleep(0.01)
            os.kill(os.getpid(), signal.SIGINT)
        threading.Thread(target=interrupt).start()
        try:
            {wait}
        except KeyboardInterrupt:
            stopped_early = dataset.stats()["io"]["opens"] < 5000
            print(stopped_early, loader.state_dict()["step"], len(dataset[3]))
    """
    assert script(code, data) == "True 0 3"


@pytest.mark.parametrize("modules", ["pqfeed, pyarrow.parquet", "pyarrow.parquet, pqfeed"])
def test_either_import_order_with_pyarrow_works(script, numbered, modules):
    code = f"""
        import sys, {modules}
        table = pyarrow.parquet.ParquetFile(sys.argv[1]).read()
        batch = pqfeed.Dataset(sys.argv[1], reader="persistent")[:]
        print(batch["x"].tolist() == table["x"].to_pylist(), "torch" in sys.modules)
    """
    assert script(code, numbered / "1.parquet") == "True False"


def test_s3_is_read_by_forked_and_spawned_children(script, numbered, bucket):
    code = """
        import multiprocessing, sys, pqfeed
        def child(dataset):
            print(dataset[42]["id"])
        if __name__ == "__main__":
            dataset = pqfeed.Dataset(sys.argv[1], s3=pqfeed.S3Options(*sys.argv[2:]))
            batches = iter(pqfeed.Loader(dataset, 5, prefetch=9))
            for method in ("fork", "spawn"):
                process = multiprocessing.get_context(method).Process(target=child, args=[dataset])
                process.start()
                process.join()
            print(next(batches)["id"].tolist(), dataset.stats()["io"]["requests"]["GET"] > 0)
    """
    settings = ("ENDPOINT_URL", "REGION", "ACCESS_KEY_ID", "SECRET_ACCESS_KEY")
    options = [bucket.env[f"AWS_{name}"] for name in settings]
    lines = script(code, bucket.upload(numbered), *options).splitlines()
    assert lines == ["42", "42", "[0, 1, 2, 3, 4] True"]


def test_two_iterators_of_a_loader_do_not_starve_each_other(script, tmp_path):
    # A batch takes longer than the interval at which a wait looks for signals.
    data = write_dataset(tmp_path, [20_000], width=32, row_group_size=20_000, use_dictionary=False)
    code = """
        import sys, pqfeed
        from concurrent.futures import ThreadPoolExecutor
        dataset = pqfeed.Dataset(sys.argv[1], reader="reopen")
        loader = pqfeed.Loader(dataset, 40, threads=1, prefetch=0)
        first = iter(loader)
        loader.set_epoch(1)
        with ThreadPoolExecutor(2) as pool:
            list(pool.map(next, [first, iter(loader)]))
        print(dataset.stats()["samples"], dataset.stats()["io"]["opens"])
    """
    assert script(code, data) == "80 81"


@pytest.mark.parametrize("transform", ["None", "dict"])
def test_an_interrupt_at_any_instruction_skips_no_batch(script, numbered, transform):
    # A trace function raises where a signal's handler could: before each instruction in turn.
    code = f"""
        import itertools, sys, pqfeed
        loader = pqfeed.Loader(sys.argv[1], 25, threads=1, transform={transform})
        def interrupt(frame, event, _):
            global countdown
            frame.f_trace_opcodes = True
            # The end of a `with` block is the one place where Python does not look for signals.
            if frame.f_code.co_name != "fetch" and event in ("opcode", "return"):
                countdown -= 1
                if countdown == 0:
                    raise KeyboardInterrupt
            return interrupt if "pqfeed" in frame.f_code.co_filename else None
        interrupts = 0
        for place in itertools.count(1):
            batches, countdown = iter(loader), place
            first = [next(batches)["id"][0]]
            sys.settrace(interrupt)
            try:
                batch = next(batches)
            except KeyboardInterrupt:
                sys.settrace(None)
                interrupts, batch = interrupts + 1, next(batches)
            sys.settrace(None)
            assert first + [each["id"][0] for each in (batch, *batches)] == [0, 25, 50, 75], place
            if countdown > 0:
                break
        print(interrupts > 50)
    """
    assert script(code, numbered) == "True"


@pytest.mark.parametrize("transform", ["None", "dict"])
def test_a_storm_of_signals_skips_no_batch(script, numbered, transform):
    code = f"""
        import signal, sys, pqfeed
        loader = pqfeed.Loader(sys.argv[1], 1, threads=1, transform={transform})
        def interrupt(_, frame):
            if "pqfeed" in frame.f_code.co_filename and frame.f_code.co_name != "__del__":
                raise KeyboardInterrupt
        signal.signal(signal.SIGALRM, interrupt)
        sys.unraisablehook = id  # Python drops an interrupt that lands in a finalizer
        interrupts = 0
        while interrupts < 300:
            batches, seen = iter(loader), []
            signal.setitimer(signal.ITIMER_REAL, 0.001, 0.001)
            while True:
                try:
                    for batch in batches:
                        seen.append(batch["id"][0])
                    break
                except KeyboardInterrupt:
                    interrupts += 1
            signal.setitimer(signal.ITIMER_REAL, 0)
            assert seen == list(range(100)), seen
        print("whole")
    """
    assert script(code, numbered) == "whole"


@pytest.mark.parametrize("transform", ["len", "lambda batch: dataset[99]"])
def test_a_program_ends_while_a_transform_waits_for_failed_storage(script, numbered, transform):
    code = f"""
        import sys, time, urllib.request, pqfeed
        dataset = pqfeed.Dataset("s3://bucket/data", s3=pqfeed.S3Options(timeout=600))
        batches = iter(pqfeed.Loader(dataset, 25, transform={transform}))
        urllib.request.urlopen(sys.argv[1] + "/bucket/await_a_stall?list-type=2").read()
        print("ending")
    """
    stalled, footers = threading.Event(), set()

    def stall_the_last_file(request):
        if "await_a_stall" in request.path:
            assert stalled.wait(60)
        elif request.path.endswith("3.parquet") and request.path in footers:
            stalled.set()
            return "stall"
        footers.add(request.path)

    with mock_of(numbered) as server:
        server.fault = stall_the_last_file
        address = f"http://127.0.0.1:{server.port}"
        assert script(code, address, env=s3_environment(server.port)) == "ending"
    assert stalled.is_set()


def test_a_loader_reads_s3_without_the_gil(tmp_path):
    # Naming the memory that a batch of text needs takes a look at rows. The server is a thread of
    # this process, and could not answer if the GIL were held.
    (tmp_path / "data").mkdir()
    pq.write_table(pa.table({"text": ["a" * 1000] * 100_000}), tmp_path / "data/a.parquet")
    with mock_of(tmp_path / "data") as server:
        options = dataclasses.replace(options_for(server), timeout=5, retries=0)
        dataset = pqfeed.Dataset("s3://bucket/data", memory="8MiB", s3=options)
        before = dataset.stats()["io"]["bytes"]
        with pytest.raises(pqfeed.BudgetError):
            pqfeed.Loader(dataset, 100_000)
        assert dataset.stats()["io"]["bytes"] > before


def test_a_copy_does_not_list_s3_again(numbered):
    with mock_of(numbered) as server:
        dataset = pqfeed.Dataset("s3://bucket/data", s3=options_for(server))
        server.objects["data/00.parquet"] = server.objects["data/0.parquet"]
        server.counts.clear()
        assert pickle.loads(pickle.dumps(dataset))[:]["id"].tolist() == list(range(100))
        assert set(server.counts) == {"GET"}


def test_a_state_can_be_saved_while_storage_fails(numbered):
    with mock_of(numbered) as server:
        options = dataclasses.replace(options_for(server), retries=0)
        loader = pqfeed.Loader("s3://bucket/data", 25, s3=options)
        server.fault = lambda request: 500
        with pytest.raises(pqfeed.StorageError):
            next(iter(loader))
        state = loader.state_dict()
        server.fault = lambda request: None
        loader.load_state_dict(state)
        assert len(list(loader)) == 4
        assert int(state["pages"], 16) == 0 != int(loader.state_dict()["pages"], 16)


def test_a_take_starts_no_thread(script, numbered):
    code = """
        import os, sys, pqfeed
        dataset = pqfeed.Dataset(sys.argv[1])
        before = set(os.listdir("/proc/self/task"))
        for threads in (None, 1, 16):
            dataset.take(list(range(100)) * 2000, threads=threads)
        print(set(os.listdir("/proc/self/task")) - before)
    """
    assert script(code, numbered) == "set()"


def test_an_array_that_is_kept_from_a_sample_does_not_keep_its_other_columns(script, tmp_path):
    code = """
        import resource, sys, pyarrow as pa, pyarrow.parquet as pq, pqfeed
        pq.write_table(pa.table({"tokens": [[1, 2]], "image": [bytes(200_000)]}), sys.argv[1])
        dataset = pqfeed.Dataset(sys.argv[1])
        before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
        kept = [dataset[0]["tokens"] for _ in range(2000)]
        print((resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before) // 1024)
    """
    assert int(script(code, tmp_path / "a.parquet")) < 64


def test_a_program_ends_cleanly_with_a_loader_of_a_view_that_is_never_freed(script, numbered):
    code = """
        import ctypes, sys, pqfeed
        batches = iter(pqfeed.Loader(pqfeed.Dataset(sys.argv[1]).select(slice(50)), 5))
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(batches))
        print(next(batches)["id"][-1])
    """
    assert script(code, numbered) == "4"
