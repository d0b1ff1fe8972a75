"""Whatever any store answers, the samples are right or there is an error that says why."""

import itertools
import re
import threading

import pytest
from support.mock_s3 import etag
from support.mock_stores import SIGNATURE
from support.proxy import Proxy, Response, refusal

import pqfeed


def is_lookup(request):
    return request.headers["Range"] == "bytes=0-0"


def reads(store):
    return [each for each in store.requests if each.kind == "GET" and not is_lookup(each)]


def on(kind, fault, numbers=None):
    """Passes over the GET with which a web address is looked up."""
    count = itertools.count()

    def choose(request):
        if request.kind != kind or is_lookup(request):
            return None
        return fault if numbers is None or next(count) in numbers else None

    return choose


def bounds(response):
    return map(int, re.findall(r"\d+", response.headers["Content-Range"]))


@pytest.mark.parametrize("missing", [1, 5, 11])
def test_the_rest_of_a_shorter_range_is_fetched(data, store, missing):
    def shorten(response):
        first, last, total = bounds(response)
        if len(response.body) > missing:
            response.headers["Content-Range"] = f"bytes {first}-{last - missing}/{total}"
            response.body = response.body[:-missing]
        return response

    store.fault = on("GET", shorten)
    counts = data.read(store.first)
    assert counts["retries"] >= 2
    assert counts["reads"] == store.counts["GET"]


def without_its_end(response):
    response.body = response.body[:-3]
    return response


def without_its_middle_or_a_length(response):
    response.body = response.body[:1] + response.body[4:]
    response.headers["Connection"] = "close"
    return response


def longer_and_without_a_length(response):
    response.body = b"abc" + response.body
    response.headers["Connection"] = "close"
    return response


def shifted(response):
    first, last, total = bounds(response)
    response.headers["Content-Range"] = f"bytes {first + 1}-{last + 1}/{total}"
    return response


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        (without_its_end, "sent fewer bytes"),
        (without_its_middle_or_a_length, "sent fewer bytes"),
        (longer_and_without_a_length, "sent more bytes"),
        (shifted, "another range"),
        (Response(200, b"<html>Please sign in</html>", {"ETag": '"page"'}), "which bytes"),
        (Response(204), "which bytes"),
    ],
)
def test_a_body_that_is_not_the_range_is_an_error(data, store, fault, cause):
    dataset = data.open(store.first, retries=1)
    store.fault = on("GET", fault)
    with pytest.raises(
        pqfeed.StorageError, match=rf"/0\.parquet: cannot read .* at offset .*{cause}"
    ):
        dataset[:]


def without_its_middle_or_a_last_chunk(response):
    body = without_its_middle_or_a_length(response).body
    response.body = b"%x\r\n%s\r\n" % (len(body), body)
    response.headers |= {"Connection": "keep-alive", "Transfer-Encoding": "chunked"}
    return response


@pytest.mark.parametrize(
    "damage", [without_its_middle_or_a_length, without_its_middle_or_a_last_chunk]
)
def test_no_attempt_goes_on_from_a_body_of_no_stated_length(data, store, damage):
    dataset = data.open(store.first)
    store.fault = lambda request: None if store.faults_injected else damage
    assert (dataset[:]["x"] == data.values[:20]).all()
    assert dataset.stats()["io"]["retries"] >= store.faults_injected == 1


def test_whole_bodies_of_no_stated_length_are_read(data, store):
    def without_a_length(response):
        response.headers["Connection"] = "close"
        return response

    store.fault = on("GET", without_a_length)
    data.read(store.folder, retries=0)


@pytest.mark.parametrize("retries", [0, 3])
def test_retries_can_be_set(data, store, retries):
    store.fault = on("GET", refusal(503, "SlowDownRead"))
    with pytest.raises(pqfeed.StorageError, match=r"busy or failing \(503"):
        data.open(store.first, retries=retries)
    assert len(reads(store)) == retries + 1


def test_the_timeout_can_be_set(data, store):
    store.fault = on("GET", "stall")
    with pytest.raises(pqfeed.StorageError, match="after 2 attempts: nothing came for 200 ms"):
        data.open(store.first, timeout=0.2, retries=1)
    with pytest.raises(pqfeed.UsageError, match="timeout must be"):
        data.open(store.first, timeout=0)


@pytest.mark.parametrize("fault", ["stall", "pause", "cut"])
def test_a_stalled_or_cut_body_goes_on_from_where_it_stopped(data, store, fault):
    # With so long a timeout, the test could not end if the request had to run into it.
    store.fault = on("GET", fault, [0])
    data.read(store.first, timeout=86400)
    (first, last), (resumed, same_last) = (
        map(int, re.findall(r"\d+", each.headers["Range"])) for each in reads(store)[:2]
    )
    assert (resumed - first, same_last) == (
        0 if fault == "stall" else (last - first + 1) // 2,
        last,
    )


def test_a_server_that_ignores_range_is_named(data, serve, store):
    content = bytes(10_000_000) + data.objects["data/0.parquet"]
    store = serve(store.name, {"data/0.parquet": content})
    store.fault = lambda each: Response(200, content) if each.kind == "GET" else None
    with pytest.raises(pqfeed.StorageError, match="ignores the Range header"):
        data.open(store.first)
    assert store.counts["GET"] == 1


@pytest.mark.parametrize("honours_the_pin", [True, False])
def test_every_read_is_tied_to_the_listed_version(data, store, honours_the_pin):
    listed = store.objects["data/0.parquet"]
    store.honours_if_match = honours_the_pin
    dataset = data.open(store.folder)
    store.objects["data/0.parquet"] = listed[:1000] + b"other" + listed[1005:]
    if store.name == "hf":
        store.hub.commit(store.objects)
        assert (dataset[:]["x"] == data.values).all()
        return
    with pytest.raises(pqfeed.ChangedError, match=r"0\.parquet changed after it was listed"):
        dataset[:]
    if store.name != "gs":
        firsts = [each for each in reads(store) if "/0.parquet" in each.path]
        assert {each.headers["If-Match"] for each in firsts} == {etag(listed)}


@pytest.mark.parametrize("fault", [429, 500, 502, 503, 504, "drop"])
def test_the_first_request_of_each_kind_may_fail(data, store, fault):
    answer = fault if fault == "drop" else refusal(fault, "SlowDownRead")
    servers = [store, store.hub] if store.name == "hf" else [store]
    for server in servers:
        server.fault = lambda request: answer if request.number == 0 else None
    counts = data.read(store.folder)
    if fault != "drop":  # libcurl repeats some of those by itself
        assert counts["retries"] >= sum(server.faults_injected for server in servers) > 0
        assert sum(counts["requests"].values()) <= sum(len(each.requests) for each in servers)


def test_a_listing_of_several_pages_is_whole_or_an_error(data, store):
    if store.name == "https":
        pytest.skip("a web server has no listing")
    server = store.hub if store.name == "hf" else store
    server.page_size = 4
    data.read(store.folder)
    server.fault = lambda each: (
        Response(200, b"<html>Maintenance</html>")
        if re.search("4%3D|cursor=4", each.path)
        else None
    )
    with pytest.raises(pqfeed.StorageError, match=r"cannot list it .* page 2 .* not a listing"):
        data.open(store.address("") if store.name == "hf" else store.folder, retries=1)


@pytest.mark.parametrize("status", [302, 307])
def test_a_redirect_is_followed_and_no_secret_goes_with_it(data, store, monkeypatch, status):
    monkeypatch.setenv("AWS_SESSION_TOKEN", "hush-token")
    monkeypatch.setenv("HF_TOKEN", "hush-token")
    originals = {}

    def redirect(request):
        originals[f"/{len(originals)}"] = request
        return Response(status, headers={"Location": f"{target.url}/{len(originals) - 1}"})

    with Proxy(None) as target:
        target.ask_upstream = lambda request: store.ask_upstream(originals[request.path])
        store.fault = redirect
        data.read(store.folder)
        assert len(target.requests) >= 20
        for request in target.requests:
            assert request.headers["Range"] == originals[request.path].headers["Range"]
            assert request.headers["Authorization"] is None
            assert "hush" not in str(request.headers)


def test_redirects_that_do_not_end_are_an_error(data, store):
    store.fault = lambda request: Response(307, headers={"Location": request.path})
    with pytest.raises(pqfeed.StorageError, match="redirects do not end"):
        data.open(store.first)


def test_a_refusal_fails_soon_and_shows_no_secret(data, store):
    store.fault = lambda request: (
        refusal(403, "Denied")
        if store.name == "s3"
        else (Response(403, f"{request.path} {request.headers}".encode()))
    )
    with pytest.raises(pqfeed.StorageError, match="access denied") as caught:
        data.open(store.first)
    assert SIGNATURE not in str(caught.value)
    assert len(store.requests) < 10


def test_a_list_of_files_is_looked_up_side_by_side(data, store):
    if store.name == "hf":
        pytest.skip("one listing serves for all")
    # With lookups one at a time, the first would never be answered.
    together = threading.Barrier(10)

    def once_all_have_come(response):
        together.wait(60)
        return response

    seen = set()

    def hold_lookups(request):
        is_new = request.path not in seen and len(seen) < 10
        seen.add(request.path)
        return once_all_have_come if is_new else "stall" if len(seen) < 10 else None

    store.fault = hold_lookups
    data.read([store.address(key) for key in sorted(data.objects)], retries=0, timeout=60)
    assert not together.broken
