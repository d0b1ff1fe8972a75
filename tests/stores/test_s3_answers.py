"""What only S3 answers: pages of its listings, regions, and refusals."""

import re
import time

import pytest
from support.proxy import Response, refusal

import pqfeed

FIRST = "s3://bucket/data/0.parquet"


def test_listed_objects_are_opened_and_checked_without_a_request(data, mock):
    data.read()
    assert [
        each.path for each in mock.requests if each.kind == "HEAD" and "parq" in each.path
    ] == []


def edited(old, new):
    def edit(response):
        response.body = re.sub(old, new, response.body)
        return response

    return edit


@pytest.mark.parametrize(
    "page",
    [
        Response(200),
        Response(200, b"<html><body>Maintenance</body></html>"),
        Response(200, b"<ListBucketResult></ListBucketResult>"),
        Response(200, b"<ListBucketResult><IsTruncated>false</IsTruncated></ListBucketResult>"),
        edited(b"<Name>bucket", b"<Name>another"),
        edited(b"<Key>data", b"<Key>else"),
        edited(b"<Key>data/[48]", b"<Key>data/0"),
        edited(b"<Contents>.*?</Contents>", b""),
        edited(b"<Size>", b"<Size>-"),
        edited(b"<NextContinuationToken>[^<]*", b"<NextContinuationToken>"),
        edited(b"</Contents></ListBucketResult>", b""),
    ],
)
def test_a_bad_page_of_a_listing_is_asked_for_again_and_then_an_error(data, mock, page):
    def second_pages(request):
        return page if "continuation-token=%2B%2F4%3D" in request.path else None

    mock.page_size = 4
    mock.fault = lambda request: None if mock.faults_injected else second_pages(request)
    assert data.read()["retries"] >= mock.faults_injected == 1
    mock.fault = second_pages
    with pytest.raises(pqfeed.StorageError, match=r"cannot list it .* after 2 attempts"):
        data.open(retries=1)


def test_a_slow_answer_is_waited_for_even_though_it_is_asked_for_again(data, mock):
    def after_six_seconds(response):
        time.sleep(6)
        return response

    mock.fault = lambda request: (
        None if request.kind != "HEAD" else "stall" if request.number else after_six_seconds
    )
    data.open(FIRST)
    assert mock.counts["HEAD"] in (2, 3)


def test_keys_that_are_good_for_one_prefix_only_are_enough(data, mock):
    def only_below_data(request):
        return None if re.search("^/bucket/data/|prefix=data%2F", request.path) else 403

    mock.fault = only_below_data
    data.read()
    assert mock.faults_injected > 0
    with pytest.raises(pqfeed.StorageError, match="access denied"):
        data.open("s3://bucket/other")


@pytest.mark.parametrize(
    "elsewhere",
    [
        refusal(301, "PermanentRedirect", **{"x-amz-bucket-region": "eu-north-1"}),
        refusal(400, "AuthorizationHeaderMalformed", "<Region>eu-north-1</Region>"),
    ],
)
def test_the_region_that_the_server_names_is_followed(data, mock, elsewhere):
    mock.fault = lambda each: (
        None if "/eu-north-1/s3/" in each.headers["Authorization"] else elsewhere
    )
    data.read()
    assert 1 <= mock.faults_injected <= 3


@pytest.mark.parametrize(
    ("answer", "cause"),
    [
        (
            refusal(301, "Moved", **{"x-amz-bucket-region": "eu-north-1"}),
            "in the region eu-north-1",
        ),
        (refusal(301, "Moved", **{"x-amz-bucket-region": "a.b/c"}), "served elsewhere"),
        (refusal(400, "ExpiredToken"), "session token has expired"),
        (refusal(403, "RequestTimeTooSkewed"), "clock"),
        (refusal(400, "Odd&#10;&#27;Code"), r"\(400 Odd\?\?Code: injected\)"),
    ],
)
def test_a_refusal_is_explained(data, mock, answer, cause):
    mock.fault = lambda request: answer
    with pytest.raises(pqfeed.StorageError, match=cause):
        data.open()


def test_one_object_in_another_region_is_found_although_head_does_not_name_it(data, mock):
    def elsewhere(request):
        if "/eu-north-1/s3/" in request.headers["Authorization"]:
            return None
        return refusal(400, "AuthorizationHeaderMalformed", "<Region>eu-north-1</Region>")

    mock.fault = elsewhere
    data.read(FIRST)


def test_the_requester_can_pay(data, mock, monkeypatch):
    def unless_paid(request):
        signed = "x-amz-request-payer" in request.headers["Authorization"]
        return None if signed and request.headers["x-amz-request-payer"] == "requester" else 403

    mock.fault = unless_paid
    with pytest.raises(pqfeed.StorageError, match="AWS_REQUEST_PAYER=requester"):
        data.open()
    monkeypatch.setenv("AWS_REQUEST_PAYER", "requester")
    data.read()
