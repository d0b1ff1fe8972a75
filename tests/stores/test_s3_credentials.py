"""Keys, endpoints, proxies and certificates, from where the AWS tools take them."""

import hashlib
import json
import os
import re
import subprocess
import sys
import time
from datetime import UTC, datetime, timedelta
from urllib.parse import parse_qsl

import pytest
from support.mock_s3 import MockS3
from support.mock_stores import as_json
from support.proxy import Proxy, Response, refusal
from support.s3 import KEYS, free_ports

import pqfeed

FIRST = "s3://bucket/data/0.parquet"


def signer(request):
    """The key, region and token of a request."""
    found = re.search(r"Credential=([^/]+)/\d+/([^/]+)/s3/", request.headers["Authorization"])
    token = request.headers["x-amz-security-token"]
    assert token is None or "x-amz-security-token" in request.headers["Authorization"]
    return (*found.groups(), token)


def signers(mock):
    return {signer(request) for request in mock.requests}


def issued(key, seconds):
    """Temporary keys, in the forms of both a credential process and a container's agent."""
    expiry = (datetime.now(UTC) + timedelta(seconds=seconds)).strftime("%Y-%m-%dT%H:%M:%SZ")
    tokens = {"SessionToken": f"{key}-token", "Token": f"{key}-token"}
    return json.dumps(
        {"Version": 1, "AccessKeyId": key, "SecretAccessKey": "s", "Expiration": expiry, **tokens}
    )


@pytest.fixture
def configure(mock, monkeypatch, tmp_path):
    """Takes the keys out of the variables, and writes the AWS configuration file."""
    for name in KEYS:
        monkeypatch.delenv(name)
    monkeypatch.setenv("AWS_CONFIG_FILE", str(tmp_path / "config"))
    monkeypatch.setenv("AWS_SHARED_CREDENTIALS_FILE", str(tmp_path / "credentials"))
    return (tmp_path / "config").write_text


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, ("test-key", "variable")),
        ({"access_key_id": "own", "session_token": "given"}, ("own", "given")),
        ({"access_key_id": "own"}, ("own", None)),
        ({"access_key_id": "test-key"}, ("test-key", "variable")),
    ],
)
def test_a_session_token_goes_with_its_own_keys(data, mock, monkeypatch, options, expected):
    monkeypatch.setenv("AWS_SESSION_TOKEN", "variable")
    data.read(FIRST, **options, secret_access_key="secret" if options else "")
    assert {(key, token) for key, _, token in signers(mock)} == {expected}


def test_a_token_is_never_shown_and_cannot_add_a_header(data, mock):
    assert "hush" not in repr(pqfeed.S3Options(session_token="hush"))
    with pytest.raises(pqfeed.UsageError, match="line break") as caught:
        data.open(access_key_id="a", secret_access_key="b", session_token="hush\r\nRange: 1")
    assert "hush" not in str(caught.value)
    assert mock.requests == []


def test_a_workload_gives_the_token_and_the_retries(cli, mock):
    mock.fault = lambda request: 503
    settings = ["access_key_id=a", "secret_access_key=b", "session_token=hush", "retries=2"]
    error = cli.error("run", FIRST, *(f"storage.storage_options.{each}" for each in settings))
    assert "after 3 attempts" in error
    assert signers(mock) == {("a", "us-east-1", "hush")}


@pytest.mark.parametrize(
    "endpoint",
    [
        "endpoint_url = {right}",
        "endpoint_url = {wrong}\nservices = own\n[services own]\ns3 =\n  endpoint_url = {right}",
    ],
)
def test_a_profile_gives_keys_endpoint_and_region(
    data, mock, configure, monkeypatch, tmp_path, endpoint
):
    right, wrong = os.environ["AWS_ENDPOINT_URL"], f"http://127.0.0.1:{free_ports(1)[0]}"
    configure(f"[profile lab]\nregion = lab-1\n{endpoint.format(right=right, wrong=wrong)}\n")
    (tmp_path / "credentials").write_text("[lab]\naws_access_key_id=k\naws_secret_access_key=s\n")
    monkeypatch.setenv("AWS_PROFILE", "lab")
    monkeypatch.delenv("AWS_ENDPOINT_URL")
    monkeypatch.delenv("AWS_REGION")
    # Were the profile's endpoint passed over, the requests would end here and not leave loopback.
    monkeypatch.setenv("HTTPS_PROXY", wrong)
    data.read(FIRST)
    assert signers(mock) == {("k", "lab-1", None)}


def test_the_variable_for_s3_comes_before_the_general_one(data, mock, monkeypatch):
    monkeypatch.setenv("AWS_ENDPOINT_URL_S3", os.environ["AWS_ENDPOINT_URL"])
    monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{free_ports(1)[0]}")
    assert data.read(FIRST)["requests"]["GET"] == mock.counts["GET"]


def test_without_any_keys_requests_go_unsigned(data, mock, configure):
    data.read(FIRST)
    assert {request.headers["Authorization"] for request in mock.requests} == {None}
    mock.fault = lambda request: 403
    with pytest.raises(pqfeed.StorageError, match="no credentials were found"):
        data.open()


@pytest.fixture
def agent(monkeypatch):
    """A container's agent, whose identity a failing profile must not fall back on."""
    with Proxy(None) as server:
        server.fault = lambda request: Response(200, issued("container", 3600).encode())
        monkeypatch.setenv("AWS_CONTAINER_CREDENTIALS_FULL_URI", f"{server.url}/keys")
        yield server


@pytest.mark.parametrize(
    ("profile", "cause"),
    [
        (
            "credential_process = sh -c 'echo vault is sealed >&2; exit 3'",
            "status 3: vault is seal",
        ),
        ("credential_process = echo hush", "printed no JSON"),
        ("sso_start_url = a\nsso_role_name = r\nsso_account_id = 1", "aws sso login --profile lab"),
        ("role_arn = r\nsource_profile = none", "no source_profile"),
        ("role_arn = r\nsource_profile = lab", "no source_profile"),
        ("role_arn = r\nweb_identity_token_file = /none", "/none cannot be read"),
        ("aws_access_key_id = k", "only one of"),
    ],
)
def test_a_profile_that_fails_is_an_error_with_its_cause(
    data, mock, configure, agent, monkeypatch, tmp_path, profile, cause
):
    configure(f"[profile lab]\n{profile}\n")
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("AWS_DEFAULT_PROFILE", "lab")
    with pytest.raises(pqfeed.Error, match=f"profile 'lab'.*{cause}") as caught:
        data.open()
    assert "hush" not in str(caught.value)
    monkeypatch.setenv("AWS_PROFILE", "none")
    with pytest.raises(pqfeed.UsageError, match="'none' is not in the configuration"):
        data.open()
    assert mock.requests == agent.requests == []


def assumed(request):
    action = dict(parse_qsl(request.body.decode()))["Action"]
    keys = "<AccessKeyId>role</AccessKeyId><SecretAccessKey>s</SecretAccessKey>"
    keys += "<SessionToken>t</SessionToken><Expiration>2999-01-01T00:00:00Z</Expiration>"
    result = f"<{action}Result><Credentials>{keys}</Credentials></{action}Result>"
    return Response(200, f"<{action}Response>{result}</{action}Response>".encode())


def test_web_identity_asks_the_general_endpoint(data, mock, configure, monkeypatch, tmp_path):
    (tmp_path / "token").write_text("a+b")
    monkeypatch.setenv("AWS_WEB_IDENTITY_TOKEN_FILE", str(tmp_path / "token"))
    monkeypatch.setenv("AWS_ROLE_ARN", "arn:role")
    mock.fault = lambda request: assumed(request) if request.kind == "POST" else None
    data.read(FIRST)
    assert dict(parse_qsl(mock.requests.pop(0).body.decode()))["WebIdentityToken"] == "a+b"
    assert signers(mock) == {("role", "us-east-1", "t")}


def test_a_role_is_assumed_through_the_proxy(data, mock, configure, monkeypatch):
    keys = "aws_access_key_id = base\naws_secret_access_key = s"
    configure(f"[default]\nrole_arn = r\nsource_profile = base\n[profile base]\n{keys}\n")
    with Proxy(mock.port) as proxy:
        proxy.fault = lambda request: assumed(request) if request.kind == "POST" else None
        monkeypatch.setenv("AWS_ENDPOINT_URL_STS", "http://127.0.0.1:1")
        monkeypatch.setenv("HTTP_PROXY", proxy.url)
        data.read(FIRST)
    assert proxy.requests[0].path == "http://127.0.0.1:1/"
    assert re.search(r"=base/\d+/us-east-1/sts/", proxy.requests[0].headers["Authorization"])
    assert signers(mock) == {("role", "us-east-1", "t")}


def test_a_sign_on_token_is_renewed_and_stored(data, mock, configure, monkeypatch, tmp_path):
    profile = "[default]\nsso_session = own\nsso_role_name = r\nsso_account_id = 1\n"
    configure(f"{profile}[sso-session own]\nsso_region = eu-west-1\nsso_start_url = a\n")
    cache = tmp_path / ".aws" / "sso" / "cache" / f"{hashlib.sha1(b'own').hexdigest()}.json"
    cache.parent.mkdir(parents=True)
    old = {"accessToken": "old", "expiresAt": "2020-01-01T00:00:00Z", "refreshToken": "first"}
    cache.write_text(json.dumps(old | {"clientId": "id", "clientSecret": "secret"}))
    keys = {"accessKeyId": "role", "secretAccessKey": "s", "sessionToken": "t"}
    with Proxy(None) as portal:
        portal.fault = lambda request: as_json(
            {"accessToken": "new", "expiresIn": 3600, "refreshToken": "second"}
            if request.kind == "POST"
            else {"roleCredentials": keys | {"expiration": 4 * 10**12}}
        )
        monkeypatch.setenv("HOME", str(tmp_path))
        monkeypatch.setenv("AWS_ENDPOINT_URL_SSO", portal.url)
        monkeypatch.setenv("AWS_ENDPOINT_URL_SSO_OIDC", portal.url)
        data.read(FIRST)
        data.read(FIRST)
    renewal, *uses = portal.requests
    assert json.loads(renewal.body)["refreshToken"] == "first"
    assert [use.headers["x-amz-sso_bearer_token"] for use in uses] == ["new", "new"]
    assert json.loads(cache.read_text())["refreshToken"] == "second"
    assert signers(mock) == {("role", "us-east-1", "t")}


@pytest.mark.parametrize("source", ["process", "container"])
def test_keys_are_renewed_before_they_expire(data, mock, configure, monkeypatch, tmp_path, source):
    answer = tmp_path / "answer"
    answer.write_text(issued("old", 2))
    with Proxy(None) as agent:
        agent.fault = lambda request: Response(200, answer.read_bytes())
        if source == "process":
            configure(f"[default]\ncredential_process = cat {answer}\n")
        else:
            monkeypatch.setenv(
                "AWS_CONTAINER_CREDENTIALS_FULL_URI", f"http://127.0.0.1:{agent.port}/keys"
            )
        dataset = data.open()
        assert signers(mock) == {("old", "us-east-1", "old-token")}
        answer.write_text(issued("new", 3600))
        time.sleep(2.1)
        mock.requests.clear()
        assert (dataset[:]["x"] == data.values).all()
    assert signers(mock) == {("new", "us-east-1", "new-token")}


def test_a_refused_token_is_replaced_from_the_rewritten_file(data, mock, configure):
    keys = "[default]\naws_access_key_id={0}\naws_secret_access_key=s\naws_session_token={0}\n"
    configure(keys.format("old"))
    dataset = data.open()
    mock.fault = lambda each: refusal(400, "ExpiredToken") if signer(each)[2] == "old" else None
    with pytest.raises(pqfeed.StorageError, match="token has expired, and no newer one"):
        dataset[0]
    configure(keys.format("new"))
    assert (dataset[:]["x"] == data.values).all()


@pytest.mark.parametrize("variable", ["http_proxy", "HTTP_PROXY"])
def test_the_proxy_variables_are_followed(data, mock, monkeypatch, variable):
    with Proxy(mock.port) as proxy:
        monkeypatch.setenv(variable, f"http://127.0.0.1:{proxy.port}")
        data.read(FIRST)
        assert proxy.counts == mock.counts
        monkeypatch.setenv("NO_PROXY", "127.0.0.1")
        data.read(FIRST)
        assert proxy.counts + proxy.counts == mock.counts


def test_tls_needs_a_certificate_that_the_bundle_vouches_for(data, mock, monkeypatch, secure):
    server = MockS3(data.objects)
    certificate = secure(server)
    with server:
        monkeypatch.setenv("AWS_ENDPOINT_URL", f"https://127.0.0.1:{server.port}")
        with pytest.raises(pqfeed.StorageError, match="certificate cannot be verified"):
            data.open()
        assert server.requests == []
        monkeypatch.setenv("AWS_CA_BUNDLE", certificate)
        data.read()
        server.fault = lambda each: Response(307, headers={"Location": mock.url + each.path})
        with pytest.raises(pqfeed.StorageError, match="from https to http is not followed"):
            data.open()


def test_children_forked_during_reads_find_keys_and_read(mock, configure, tmp_path):
    (tmp_path / "answer").write_text(issued("key", 3600))
    configure(f"[default]\ncredential_process = cat {tmp_path / 'answer'}\n")
    code = """if True:
        import os, pqfeed, pyarrow.fs
        dataset = pqfeed.Dataset("s3://bucket/data")
        batches = iter(pqfeed.Loader(dataset, 1, prefetch=50))
        for row in range(0, 200, 50):
            if (child := os.fork()) == 0:
                os._exit(int(dataset[row]["x"][0] != row * 1024))
            assert (status := os.waitpid(child, 0)[1]) == 0, status
        # At exit, Arrow's own S3 client waits for every thread of the AWS libraries.
        pyarrow.fs.ensure_s3_initialized()
        print(sum(int(batch["x"][0, 0]) // 1024 for batch in batches))
    """
    mock.latency = 0.01
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, timeout=60)
    assert (done.returncode, done.stdout) == (0, f"{sum(range(200))}\n"), done.stderr
    assert signers(mock) == {("key", "us-east-1", "key-token")}
