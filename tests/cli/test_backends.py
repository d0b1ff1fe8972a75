"""Every reader on every backend: the same samples, true counts, and faults."""

import os
import re
import shutil
import tempfile
import time
from pathlib import Path

import pytest
from harness import is_tmpfs, write_dataset
from oracle import expected_digests, read_digests
from support.s3 import free_ports, s3_environment

DECODING = ["reopen", "handle", "persistent", "paged"]
QUICK = ["reader.batch_size=8", "reader.read_threads=2", "train.computation_time=0"]
# On a busy machine a late request is sent again, and its first answer dropped unread.
SEND_ONCE = "storage.storage_options.retries=0"
STRACE = ["strace", "-ff", "-y", "-s0", "-o", "trace", "-e", "trace=/^(open|read|pread)"]


@pytest.fixture(scope="module")
def dataset(tmp_path_factory):
    """Files too large for the read of a footer to bring all of them."""
    return write_dataset(tmp_path_factory.mktemp("backends"), [16, 16], width=3001)


@pytest.fixture
def delivers(cli, tmp_path, dataset):
    """Runs on a copy of the dataset, checks the samples, and returns the result."""

    def run(data, *words, **options):
        result = cli.json("run", data, *QUICK, *words, "--digests=digests", "--force", **options)
        assert read_digests(tmp_path / "digests") == expected_digests(dataset, 8)
        return result

    return run


def traced(folder):
    """The calls on data files that STRACE saw."""
    lines = [line for path in folder.glob("trace.*") for line in path.read_text().splitlines()]
    return [line for line in lines if ".parquet>" in line]


def test_tmpfs_is_read_but_cannot_be_bypassed(cli, delivers, dataset):
    if not is_tmpfs("/dev/shm"):
        pytest.skip("no tmpfs")
    with tempfile.TemporaryDirectory(dir="/dev/shm") as folder:
        shutil.copytree(dataset, folder, dirs_exist_ok=True)
        for reader in DECODING:
            assert delivers(folder, "--reader", reader)["backend"]["file_system"] == "tmpfs"
        assert "direct I/O is not available" in cli.error(
            "run", folder, *QUICK, "--page-cache=bypass"
        )


@pytest.mark.parametrize("mode", ["keep", "bypass"])
@pytest.mark.parametrize("reader", [*DECODING, "raw"])
def test_counts_equal_straces(cli, delivers, tmp_path, dataset, reader, mode):
    if shutil.which("strace") is None or (mode == "bypass" and is_tmpfs(dataset)):
        pytest.skip("needs strace, and a disk for direct I/O")
    words = [dataset, "--reader", reader, "--page-cache", mode]
    if reader == "raw":
        result = cli.json("run", *words, *QUICK, prefix=STRACE)
    else:
        result = delivers(*words, prefix=STRACE)
    calls = traced(tmp_path)
    opens = [line for line in calls if line.startswith("open")]
    sizes = [int(line.rsplit("= ", 1)[1], 0) for line in calls if not line.startswith("open")]
    io = result["io"]
    assert (io["opens"], io["reads"], io["bytes"]) == (len(opens), len(sizes), sum(sizes))
    assert io["bytes"] >= result["payload_bytes"]
    assert {"O_DIRECT" in line for line in opens} == {mode == "bypass"}
    assert result["backend"]["io_mode"] == ("direct" if mode == "bypass" else "buffered")


@pytest.mark.parametrize("mode", ["evict", "keep", "map", "bypass"])
def test_counts_of_long_rows_equal_straces(cli, tmp_path, mode):
    if shutil.which("strace") is None or is_tmpfs(tmp_path):
        pytest.skip("needs strace and a disk")
    size = ["dataset.num_files_train=1", "dataset.num_samples_per_file=8"]
    cli.json("generate", "flux", *size)
    for path in tmp_path.glob("flux/train/*"):
        path.read_bytes()
    io = cli.json("run", "flux", f"--page-cache={mode}", *QUICK, prefix=STRACE)["io"]
    calls = traced(tmp_path)
    sizes = [int(line.rsplit("= ", 1)[1]) for line in calls if line.startswith("pread")]
    assert (io["reads"] - io["mapped_reads"], io["bytes"] - io["mapped_bytes"]) == (
        len(sizes),
        sum(sizes),
    )
    assert io["mapped_bytes"] > 8 << 20 if mode == "map" else io["mapped_reads"] == 0


@pytest.mark.parametrize("reader", [*DECODING, "raw"])
def test_counts_equal_the_s3_servers(cli, delivers, dataset, bucket, proxy, reader):
    data = bucket.upload(dataset)
    before = bucket.server.counts(bucket.name)
    if reader == "raw":
        result = cli.json("run", data, "--reader=raw", *QUICK, SEND_ONCE, env=proxy.env)
    else:
        result = delivers(data, "--reader", reader, SEND_ONCE, env=proxy.env)
    seen = bucket.server.counts(bucket.name) - before
    io = result["io"]
    assert io["requests"] == proxy.counts
    # The server files HEAD under GET.
    assert seen["GET"] == io["requests"]["HEAD"] + io["reads"]
    assert (seen["LIST"], seen["bytes"], 0) == (io["requests"]["LIST"], io["bytes"], io["retries"])


def test_dlio_keys_name_the_store_and_secrets_stay_out(cli, tmp_path, dataset, bucket):
    bucket.upload(dataset, "a b/é")
    options = {
        "endpoint_url": bucket.env["AWS_ENDPOINT_URL"],
        "access_key_id": bucket.env["AWS_ACCESS_KEY_ID"],
        "secret_access_key": bucket.env["AWS_SECRET_ACCESS_KEY"],
    }
    done = cli(
        *("run", *QUICK, "-o", "out", "--json", "storage.storage_type=s3"),
        *(f"storage.storage_root={bucket.name}", "dataset.data_folder=a b/é"),
        *(f"storage.storage_options.{key}={value}" for key, value in options.items()),
        env=s3_environment(free_ports(1)[0], AWS_SECRET_ACCESS_KEY="overridden"),
    )
    saved = "".join(path.read_text() for path in (tmp_path / "out").iterdir())
    assert options["endpoint_url"] in done.stdout
    assert options["secret_access_key"] not in done.stdout + done.stderr + saved


def test_lists_in_pages_and_by_glob(cli, delivers, dataset, bucket, proxy):
    for index in range(1001):
        bucket.put(f"data/train/_temporary/{index}.parquet", b"")
    data = bucket.upload(dataset)
    counts = delivers(data, SEND_ONCE, env=proxy.env)["io"]["requests"]
    assert counts["LIST"] == proxy.counts["LIST"]
    assert sum("continuation-token" in request.path for request in proxy.requests) == 1
    delivers(f"{data}/t*/part_000[01].*", env=bucket.env)


@pytest.mark.parametrize("fault", [503, 500, "drop", "cut"])
def test_passing_faults_are_retried_and_counted(delivers, dataset, bucket, proxy, fault):
    def every_other(request):
        has_a_body = request.kind != "HEAD" or fault != "cut"
        return fault if request.number % 2 == 0 and request.number < 6 and has_a_body else None

    proxy.fault = every_other
    io = delivers(bucket.upload(dataset), env=proxy.env)["io"]
    assert proxy.faults_injected >= 4
    if fault == "drop":  # libcurl itself repeats a request when a reused connection closes on it
        assert io["retries"] > 0
    else:
        assert io["retries"] >= proxy.faults_injected
        assert io["requests"] == proxy.counts


@pytest.mark.parametrize(
    ("fault", "attempts", "cause"),
    [
        (403, 1, "access denied"),
        (404, 1, "deleted"),
        ("short", 9, "sent fewer"),
        (503, 9, "9 attempts"),
    ],
)
def test_lasting_faults_name_the_object(cli, dataset, bucket, proxy, fault, attempts, cause):
    address = f"{bucket.upload(dataset)}/train/part_0000.parquet"
    proxy.fault = lambda request: fault if request.kind == "GET" else None
    error = cli.error("run", address, *QUICK, env=proxy.env)
    assert address in error
    assert cause in error
    assert proxy.counts["GET"] == attempts


def test_wrong_keys_addresses_and_endpoints_fail_at_once(cli, dataset, bucket):
    data = bucket.upload(dataset)
    wrong_key = {**bucket.env, "AWS_SECRET_ACCESS_KEY": "wrong"}
    assert "access denied" in cli.error("run", data, env=wrong_key)
    assert "no such file or folder" in cli.error("run", f"{data}/nope", env=bucket.env)
    assert "there is no such bucket" in cli.error("run", "s3://no-such-bucket/x", env=bucket.env)
    error = cli.error("run", data, env=s3_environment(free_ports(1)[0]))
    assert re.search(f"{data}: .* after 2 attempts: the endpoint is unreachable", error)


@pytest.mark.parametrize("reader", ["reopen", "persistent", "paged"])
def test_an_object_replaced_mid_run_is_named(cli, dataset, bucket, proxy, reader):
    data = bucket.upload(dataset)
    key = "data/train/part_0001.parquet"
    same_size = bucket.get(key)[:1000] + b"changed" + bucket.get(key)[1007:]

    def replace_after_the_footers(request):
        if (request.kind, request.number) == ("GET", 2):
            bucket.put(key, same_size)

    proxy.fault = replace_after_the_footers
    words = [*QUICK, "--reader", reader, "reader.read_threads=1"]
    assert "part_0001.parquet changed" in cli.error("run", data, *words, env=proxy.env)


def test_an_object_whose_time_alone_changes_is_read_on(cli, dataset, bucket, proxy):
    key = "data/train/part_0001.parquet"
    bucket.upload(dataset)
    content = bucket.get(key)
    touched = []

    def touch_once_it_is_open(request):
        if request.kind == "GET" and not touched:
            touched.append(True)
            time.sleep(1.1)  # S3 keeps whole seconds
            bucket.put(key, content)

    proxy.fault = touch_once_it_is_open
    cli.json("run", f"{bucket.address}/{key}", *QUICK, env=proxy.env)
    assert touched


def overwrite(path):
    with path.open("r+b") as file:
        file.seek(1000)
        file.write(bytes(50_000))


def replace(path):
    shutil.copy(path.with_name("part_0000.parquet"), path.with_name("new"))
    path.with_name("new").replace(path)


@pytest.mark.parametrize("reader", ["reopen", "persistent", "paged"])
@pytest.mark.parametrize(
    "change", [Path.unlink, lambda path: os.truncate(path, 5000), overwrite, replace]
)
def test_a_file_changed_mid_run_gives_right_samples_or_is_named(
    cli, tmp_path, dataset, reader, change
):
    shutil.copytree(dataset, tmp_path / "d")
    os.mkfifo(tmp_path / "digests")
    # With the pipe full the run has to wait, so most epochs come after the change.
    epochs = 60 if reader == "reopen" else 200
    words = [*QUICK, "--reader", reader, f"train.epochs={epochs}", "--page-cache=keep", "--json"]
    process = cli.start("run", "d", *words, "--digests=digests")
    with (tmp_path / "digests").open() as pipe:
        first = pipe.readline()
        change(tmp_path / "d/train/part_0001.parquet")
        lines = [first, *pipe]
    _, error = process.communicate()
    right = {"\t".join(map(str, row)) for row in expected_digests(dataset, 8)[1, 0]}
    assert {line.split("\t", 2)[2].strip() for line in lines if line.endswith("\n")} <= right
    survives = reader != "reopen" and change in (Path.unlink, replace)
    assert process.returncode == (0 if survives else 1)
    assert survives or "part_0001.parquet changed" in error
