"""Files on a web server, whose signed queries are secrets."""

import json
import pickle
from pathlib import Path

import pytest
from support.mock_s3 import send_range
from support.mock_stores import SIGNATURE
from support.proxy import Response

import pqfeed


@pytest.fixture
def web(serve):
    return serve("https")


def test_a_state_holds_no_signature_and_resumes_with_new_ones(data, web):
    dataset = data.open(web.folder)
    loader = pqfeed.Loader(dataset, 50)
    batches = iter(loader)
    next(batches)
    state = loader.state_dict()
    assert SIGNATURE not in repr((state, dataset, dataset.files, dataset.stats()))
    resumed = pqfeed.Loader(data.open([f"{url}-again" for url in web.folder]), 50)
    resumed.load_state_dict(state)
    assert (next(iter(resumed))["x"] == data.values[50:100]).all()


def test_files_that_only_their_queries_tell_apart(data, web):
    def by_number(request):
        content = data.objects[f"data/{request.path[-1]}.parquet"]
        return send_range(request, content, {"ETag": '"same"'})

    web.fault = by_number
    dataset = data.open([f"{web.url}/get?id={number}" for number in range(10)])
    assert (pickle.loads(pickle.dumps(dataset))[:]["x"] == data.values).all()
    with pytest.raises(pqfeed.UsageError, match="listed twice"):
        data.open([f"{web.url}/get?X-Amz-Date={day}&id=1" for day in range(2)])


@pytest.mark.parametrize("header", ["ETag", "Last-Modified"])
def test_a_weak_version_is_compared_but_never_sent(data, web, header):
    version = ['W/"1"']
    web.fault = lambda each: send_range(each, data.objects["data/0.parquet"], {header: version[0]})
    dataset = data.open(web.first)
    assert {request.headers["If-Match"] for request in web.requests} == {None}
    version[0] = 'W/"2"'
    with pytest.raises(pqfeed.ChangedError):
        dataset[:]


def test_an_expired_address_is_named_as_that(data, web):
    dataset = data.open(web.first)
    web.fault = lambda request: Response(403, request.path.encode())
    with pytest.raises(pqfeed.StorageError, match="signed address has expired"):
        dataset[:]


def test_a_compressed_answer_is_refused(data, web):
    def compressed(response):
        response.headers["Content-Encoding"] = "gzip"
        return response

    web.fault = lambda request: compressed
    with pytest.raises(pqfeed.StorageError, match="Content-Encoding gzip"):
        data.open(web.first)


@pytest.mark.parametrize(
    ("path", "options", "cause"),
    [
        ("data/none.parquet", {}, "no such file"),
        ("data/*.parquet", {}, "name each file"),
        ("data/0.parquet", {"config": "en"}, "no config"),
        ("data/0.parquet", {"split": "test"}, "no split"),
        ("data/0.parquet", {"columns": ["y"]}, "no column"),
        ("data/0.parquet", {"direct_io": True}, "direct I/O"),
    ],
)
def test_errors_leave_out_the_login_and_the_query(web, path, options, cause):
    url = f"http://user:hush@127.0.0.1:{web.port}/{path}?Signature={SIGNATURE}"
    with pytest.raises(pqfeed.Error, match=cause) as caught:
        pqfeed.Dataset(url, **options)
    assert "hush" not in str(caught.value)


@pytest.mark.parametrize("letter", "/?#")
def test_a_password_that_was_not_encoded_is_not_shown(web, letter):
    with pytest.raises(pqfeed.UsageError, match="no valid web address") as caught:
        pqfeed.Dataset(f"http://user:hush{letter}hush@127.0.0.1:{web.port}/data/0.parquet")
    assert "hush" not in str(caught.value)


def test_commands_take_every_store_and_show_no_secret(cli, store):
    path = store.first if store.name == "https" else store.folder
    rows = 20 if store.name == "https" else 200
    shown = [cli("inspect", path), cli("run", path, "--json", "train.computation_time=0")]
    assert "hush" not in "".join(done.stdout + done.stderr for done in shown)
    result = json.loads(shown[1].stdout)
    assert (result["backend"]["kind"], result["dataset"]["rows"]) == (store.name, rows)


def test_an_evaluation_writes_no_signature(cli, web, tmp_path):
    quick = ("--readers", "paged", "--min-time", "0.1", "--runtime", "0.2")
    done = cli("evaluate", web.first, "-o", "out", *quick, "reader.batch_size=2")
    written = [path.read_text() for path in (tmp_path / "out").rglob("*") if path.is_file()]
    assert len(written) > 1
    assert SIGNATURE not in "".join([done.stdout, done.stderr, *written])


def test_a_rewrite_takes_every_store(cli, data, store, tmp_path):
    path = store.first if store.name == "https" else store.folder
    assert "hush" not in cli("rewrite", path, "copy").stdout
    assert (pqfeed.Dataset(tmp_path / "copy")[:20]["x"] == data.values[:20]).all()


def test_only_s3_can_be_written_to(cli, store, tiny_dataset):
    if store.name != "s3":
        new = store.first if store.name == "https" else store.address("new")
        signed = new + "?sig=SECRET"
        for words in (("rewrite", tiny_dataset), ("generate",)):
            error = cli.error(*words, signed, status=2)
            assert "only reads" in error and "SECRET" not in error
        with pytest.raises(pqfeed.UsageError, match="must be a str") as raised:
            pqfeed.Dataset(Path(signed))
        assert "SECRET" not in str(raised.value)
