"""A dataset that is open waits for its store, and one that is not fails soon."""

import contextlib
import pickle
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from support.mock_stores import as_json
from support.proxy import Proxy, Response

import pqfeed

WAITING = "pqfeed: warning: waiting for storage"


def await_notice(capfd):
    deadline, said = time.monotonic() + 120, ""
    while WAITING not in said:
        assert time.monotonic() < deadline
        time.sleep(0.02)
        said += capfd.readouterr().err
    return said


def epoch(dataset):
    return np.concatenate([batch["x"] for batch in pqfeed.Loader(dataset, 50)])


@contextlib.contextmanager
def answering(store, fault):
    store.fault = lambda request: fault
    yield
    store.fault = lambda request: None


def test_a_process_that_opens_the_files_again_waits_for_refused_connections(data, store, capfd):
    """As a DataLoader's worker does between epochs."""
    handed_on = pickle.dumps(data.open(store.folder))
    with ThreadPoolExecutor(1) as worker:
        with store.down():
            values = worker.submit(lambda: epoch(pickle.loads(handed_on)))
            said = await_notice(capfd)
        assert (values.result() == data.values).all()
    assert "hush" not in said


@pytest.mark.parametrize("fault", [503, "drop"])
def test_a_loader_outlasts_its_retries(data, mock, capfd, fault):
    dataset = data.open(mock.first)
    with ThreadPoolExecutor(1) as worker:
        with answering(mock, fault):
            values = worker.submit(epoch, dataset)
            await_notice(capfd)
            while mock.faults_injected < 11 and not values.done():
                time.sleep(0.02)
        assert (values.result() == data.values[:20]).all()
    assert "storage answers again" in capfd.readouterr().err


def test_a_wrong_answer_at_the_end_of_an_outage_is_retried(data, mock):
    dataset = data.open(mock.first)
    faults = iter([*[503] * 8, Response(200, b"<html>Starting</html>")])
    mock.fault = lambda request: next(faults, None)
    assert (dataset[0]["x"] == data.values[0]).all()


@pytest.mark.parametrize("name", ["gs", "az"])
def test_a_worker_waits_for_the_metadata_service(data, serve, monkeypatch, capfd, name):
    store = serve(name)
    store.fault = lambda request: None if request.headers["Authorization"] else Response(401)
    with Proxy(None) as metadata, ThreadPoolExecutor(1) as worker:
        metadata.ask_upstream = lambda request: as_json({"access_token": "t", "expires_in": 3600})
        monkeypatch.delenv("AZURE_STORAGE_KEY", raising=False)
        monkeypatch.setenv("AZURE_POD_IDENTITY_AUTHORITY_HOST", metadata.url)
        monkeypatch.setenv("GCE_METADATA_HOST", f"127.0.0.1:{metadata.port}")
        handed_on = pickle.dumps(data.open(store.first))
        with answering(metadata, 503):
            with pytest.raises(pqfeed.StorageError, match="no credentials were found"):
                data.open(store.first)
            values = worker.submit(epoch, pickle.loads(handed_on))
            assert "get a token" in await_notice(capfd)
        assert (values.result() == data.values[:20]).all()


def test_a_refusal_after_anonymous_reads_is_no_outage(data, serve):
    store = serve("gs")
    dataset = data.open(store.first)
    store.fault = lambda request: 403
    with pytest.raises(pqfeed.StorageError, match="no credentials were found"):
        dataset[0]


def test_a_worker_waits_for_a_credential_process(data, mock, monkeypatch, tmp_path, capfd):
    keys = tmp_path / "keys"
    keys.write_text('{"AccessKeyId": "k", "SecretAccessKey": "s"}')
    (tmp_path / "config").write_text(f"[default]\ncredential_process = cat {keys}\n")
    monkeypatch.setenv("AWS_CONFIG_FILE", str(tmp_path / "config"))
    monkeypatch.delenv("AWS_ACCESS_KEY_ID")
    handed_on = pickle.dumps(data.open(mock.first))
    away = keys.rename(tmp_path / "away")
    with ThreadPoolExecutor(1) as worker:
        values = worker.submit(epoch, pickle.loads(handed_on))
        assert "credential_process ended with status 1" in await_notice(capfd)
        away.rename(keys)
        assert (values.result() == data.values[:20]).all()


def test_a_state_is_saved_while_the_hub_resolves_nothing(data, serve):
    cdn = serve("hf")
    dataset = data.open(cdn.first)
    cdn.round += 1
    with answering(cdn.hub, 503):
        assert pqfeed.Loader(dataset, 5).state_dict()["step"] == 0
    assert (dataset[0]["x"] == data.values[0]).all()


def test_the_hubs_limit_beyond_all_patience_is_not_asked_again(data, serve):
    cdn = serve("hf")
    dataset = data.open(cdn.first)
    cdn.round += 1
    cdn.hub.fault = lambda request: Response(429, headers={"Retry-After": 7200})
    with pytest.raises(pqfeed.StorageError, match="asks to wait 7200 s"):
        dataset[0]


def test_retry_after_holds_back_every_request(data, store):
    dataset = data.open(store.first)
    times = []

    def limit(request):
        times.append(time.monotonic())
        return Response(429, headers={"Retry-After": 1}) if len(times) == 1 else None

    store.fault = limit
    assert (dataset[0]["x"] == data.values[0]).all()
    # A slow machine can only make this longer.
    assert times[-1] - times[0] >= 1


def test_a_wait_beyond_all_patience_is_an_error_that_names_it(data, mock):
    dataset = data.open()
    mock.fault = lambda request: Response(429, headers={"Retry-After": 7200})
    with pytest.raises(pqfeed.StorageError, match="asks to wait 7200 s"):
        dataset[0]


def test_an_endpoint_that_never_answered_fails_without_waiting(data, store, capfd):
    server = store.hub if store.name == "hf" else store
    with server.down(), pytest.raises(pqfeed.StorageError, match=r"2 attempts: .* unreachable"):
        data.open(store.folder)
    assert WAITING not in capfd.readouterr().err


def test_ctrl_c_ends_the_wait(mock):
    code = """if True:
        import sys, pqfeed
        loader = pqfeed.Loader(pqfeed.Dataset("s3://bucket/data"), 50)
        print(flush=True)
        sys.stdin.readline()
        list(loader)
    """
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen([sys.executable, "-c", code], text=True, **pipes) as child:
        child.stdout.readline()
        with mock.down():
            print(file=child.stdin, flush=True)
            assert child.stderr.readline().startswith(WAITING)
            child.send_signal(signal.SIGINT)
            assert "KeyboardInterrupt" in child.communicate(timeout=60)[1]


def test_a_benchmark_does_not_wait(cli, mock):
    def after_the_footers(request):
        return Response(503, headers={"Retry-After": 60}) if request.number > 10 else None

    mock.fault = lambda request: after_the_footers(request) if request.kind == "GET" else None
    assert "asks to wait 60 s" in cli.error("run", mock.folder)
