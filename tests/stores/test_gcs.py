"""Google Cloud Storage: application default credentials on mocks, and fake-gcs-server."""

import base64
import json
import shutil
import subprocess
import urllib.request
from urllib.parse import parse_qsl

import pytest
from support.mock_stores import as_json
from support.proxy import Proxy
from support.s3 import free_ports, s3_environment, wait_for_port

import pqfeed


@pytest.fixture
def gcs(serve):
    """Serves those who have the newest token of `gcs.issuer`."""
    server = serve("gs")
    with Proxy(None) as issuer:
        server.issuer, server.token = issuer, "hush-token-1"
        issuer.ask_upstream = lambda request: as_json(
            {"accessToken": server.token, "expireTime": "2999-01-01T00:00:00Z"}
            if request.path == "/impersonate"
            else {"access_token": server.token, "expires_in": 3600}
        )
        server.fault = lambda request: (
            None
            if request.headers["Authorization"] == f"Bearer {server.token}"
            else as_json({"error": {"message": f"Bad: {request.headers['Authorization']}"}}, 401)
        )
        yield server


@pytest.fixture
def key_file(monkeypatch, tmp_path):
    monkeypatch.setenv("GOOGLE_APPLICATION_CREDENTIALS", str(tmp_path / "key.json"))
    return lambda **fields: (tmp_path / "key.json").write_text(json.dumps(fields))


def form(request):
    return dict(parse_qsl(request.body.decode()))


def test_a_service_account_signs_for_its_token(data, gcs, key_file, tmp_path):
    def openssl(words, text=b""):
        command = ["openssl", *words.split()]
        return subprocess.run(command, input=text, cwd=tmp_path, check=True, capture_output=True)

    openssl("genrsa -out key 1024")
    key, url = (tmp_path / "key").read_text(), f"{gcs.issuer.url}/token"
    key_file(type="service_account", client_email="a@b", private_key=key, token_uri=url)
    data.read(gcs.folder)
    (request,) = gcs.issuer.requests
    signed, _, signature = form(request)["assertion"].rpartition(".")
    expected = openssl("dgst -sha256 -sign key", signed.encode()).stdout
    assert base64.urlsafe_b64decode(signature + "==") == expected
    claims = json.loads(base64.urlsafe_b64decode(signed.split(".")[1] + "=="))
    assert (claims["iss"], claims["aud"], claims["exp"] - claims["iat"]) == ("a@b", url, 3600)


def test_a_users_token_is_renewed_when_it_is_refused(data, gcs, key_file):
    secrets = {"client_id": "id", "client_secret": "secret", "refresh_token": "hush-refresh-token"}
    key_file(type="authorized_user", token_uri=gcs.issuer.url, quota_project_id="p", **secrets)
    dataset = data.open(gcs.folder)
    gcs.token = "hush-token-2"
    assert (dataset[:]["x"] == data.values).all()
    assert form(gcs.issuer.requests[0]) == {"grant_type": "refresh_token", **secrets}
    assert {request.headers["x-goog-user-project"] for request in gcs.requests} == {"p"}

    refusal = {"error": "invalid_grant", "error_description": "Bad token hush-refresh-token."}
    gcs.issuer.fault = lambda request: as_json(refusal, 400)
    with pytest.raises(pqfeed.StorageError, match=r"key\.json.*400 invalid_grant") as caught:
        data.open(gcs.folder)
    assert "hush" not in str(caught.value)


def test_an_external_account_is_exchanged_and_impersonates(data, gcs, key_file, tmp_path):
    (tmp_path / "subject").write_text("subject\n")
    key_file(
        type="external_account",
        token_url=f"{gcs.issuer.url}/exchange",
        service_account_impersonation_url=f"{gcs.issuer.url}/impersonate",
        credential_source={"file": str(tmp_path / "subject")},
    )
    data.read(gcs.first)
    exchange, impersonation = gcs.issuer.requests
    assert form(exchange)["subject_token"] == "subject"
    assert impersonation.headers["Authorization"] == f"Bearer {gcs.token}"


def test_the_metadata_server_is_the_last_source(data, gcs, monkeypatch):
    with pytest.raises(pqfeed.StorageError, match="no credentials were found"):
        data.open(gcs.folder)
    monkeypatch.setenv("GCE_METADATA_HOST", f"127.0.0.1:{gcs.issuer.port}")
    data.read(gcs.folder)
    assert [request.headers["Metadata-Flavor"] for request in gcs.issuer.requests] == ["Google"]
    monkeypatch.setenv("GOOGLE_APPLICATION_CREDENTIALS", "/none.json")
    with pytest.raises(pqfeed.StorageError, match=r"/none\.json cannot be read"):
        data.open(gcs.folder)


def test_an_emulator_does_not_get_the_token_of_gclouds_login(data, gcs, monkeypatch, tmp_path):
    login = {"type": "authorized_user", "token_uri": gcs.issuer.url}
    (tmp_path / "application_default_credentials.json").write_text(json.dumps(login))
    monkeypatch.setenv("CLOUDSDK_CONFIG", str(tmp_path))
    gcs.fault = lambda request: None
    data.read(gcs.first)
    assert gcs.issuer.requests == []


def test_an_object_that_is_inflated_on_the_way_is_refused(data, serve):
    def inflated(response):
        response.headers["x-goog-stored-content-encoding"] = "gzip"
        return response

    gcs = serve("gs")
    gcs.fault = lambda request: inflated
    with pytest.raises(pqfeed.StorageError, match="stored with Content-Encoding gzip"):
        data.open(gcs.first)


@pytest.mark.skipif(not shutil.which("fake-gcs-server"), reason="it is not installed")
def test_fake_gcs_server(data, use_environment, tmp_path):
    for key, content in data.objects.items():
        path = tmp_path / "bucket" / key.replace("data/", "data/a b+=/")
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content)
    (port,) = free_ports(1)
    words = f"fake-gcs-server -host 127.0.0.1 -port {port} -scheme http -backend memory -data"
    use_environment(s3_environment(1, STORAGE_EMULATOR_HOST=f"127.0.0.1:{port}"))
    with subprocess.Popen([*words.split(), tmp_path], stderr=subprocess.DEVNULL) as server:
        try:
            wait_for_port(port, server)
            data.read("gs://bucket/data")
            data.read("gs://bucket/data/*/0.parquet")
            dataset = data.open("gs://bucket/data/a b+=/0.parquet")
            upload = "upload/storage/v1/b/bucket/o?uploadType=media&name=data/a%20b%2B%3D/0.parquet"
            urllib.request.urlopen(f"http://127.0.0.1:{port}/{upload}", content).close()
            with pytest.raises(pqfeed.ChangedError):
                dataset[:]
            with pytest.raises(pqfeed.NotFoundError):
                data.open("gs://none/data")
        finally:
            server.kill()
