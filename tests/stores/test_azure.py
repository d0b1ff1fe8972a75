"""Azure Blob Storage: identities on mocks, and signatures on Azurite."""

import base64
import hmac
import os
import shutil
import subprocess
from urllib.parse import parse_qsl, urlencode

import pyarrow.fs
import pytest
from support.mock_stores import AZURE_KEY, as_json
from support.proxy import Proxy
from support.s3 import free_ports, s3_environment, wait_for_port

import pqfeed

ABFSS = "abfss://bucket@account.dfs.core.windows.net"


@pytest.fixture
def azure(serve):
    return serve("az")


@pytest.fixture
def issuer(azure, monkeypatch, secure):
    """Gives the token that the store then asks for."""
    monkeypatch.delenv("AZURE_STORAGE_KEY")
    azure.fault = lambda each: None if each.headers["Authorization"] == "Bearer hush" else 403
    server = Proxy(None)
    monkeypatch.setenv("SSL_CERT_FILE", secure(server))
    with server:
        server.ask_upstream = lambda request: as_json({"access_token": "hush", "expires_in": 3600})
        yield server


@pytest.mark.parametrize("secret", ["AZURE_CLIENT_SECRET", "AZURE_FEDERATED_TOKEN_FILE"])
def test_an_identity_in_the_variables_is_used_or_is_an_error(
    data, azure, issuer, monkeypatch, tmp_path, secret
):
    (tmp_path / "token").write_text(str(tmp_path / "token"))
    variables = {"AZURE_TENANT_ID": "tenant", "AZURE_CLIENT_ID": "client"}
    variables |= {"AZURE_AUTHORITY_HOST": issuer.url, secret: str(tmp_path / "token")}
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    data.read(f"{ABFSS}/data")
    (request,) = issuer.requests
    form = dict(parse_qsl(request.body.decode()))
    assert form["scope"] == "https://storage.azure.com/.default"
    assert str(tmp_path / "token") in form.values()
    issuer.fault = lambda request: as_json({"error": "invalid_client"}, 401)
    with pytest.raises(pqfeed.StorageError, match="401 invalid_client"):
        data.open(azure.folder)


def test_a_managed_identity_is_the_last_source(data, azure, issuer, monkeypatch):
    with pytest.raises(pqfeed.StorageError, match="no credentials were found"):
        data.open(azure.folder)
    monkeypatch.setenv("AZURE_POD_IDENTITY_AUTHORITY_HOST", issuer.url)
    data.read(azure.folder)
    assert [request.headers["Metadata"] for request in issuer.requests] == ["true"]


def test_the_folders_of_a_hierarchical_account_are_no_files(data, serve):
    objects = {key.replace("/", "/all.parquet/"): value for key, value in data.objects.items()}
    azure = serve("az", objects | {"data": b"", "data/all.parquet": b""})
    azure.folders = ("data", "data/all.parquet")
    data.read(azure.folder)


@pytest.mark.parametrize(
    ("path", "cause"),
    [
        (f"{ABFSS}/data?sv=1&sig=hush", "a SAS goes in AZURE_STORAGE_SAS_TOKEN"),
        ("abfss://bucket@other.dfs.invalid/data", "no known host of Azure Storage"),
        ([f"{ABFSS}/data", f"{ABFSS.replace('@', '@other')}/data"], "not name the same account"),
    ],
)
def test_a_secret_goes_to_no_other_account(azure, path, cause):
    with pytest.raises(pqfeed.UsageError, match=cause) as caught:
        pqfeed.Dataset(path)
    assert "hush" not in str(caught.value)


def test_an_account_whose_name_begins_another_is_not_read_from_that(azure, monkeypatch):
    endpoint = f"http://data2.blob.localhost:{azure.port}/account"
    connection = f"BlobEndpoint={endpoint};SharedAccessSignature=sig=hush"
    monkeypatch.setenv("AZURE_STORAGE_CONNECTION_STRING", connection)
    with pytest.raises(pqfeed.UsageError, match="no known host of Azure Storage"):
        pqfeed.Dataset("abfss://bucket@data.dfs.localhost/data")
    assert azure.requests == []
    assert len(pqfeed.Dataset("abfss://bucket@data2.dfs.localhost/data")) == 200


def account_sas():
    fields = {"sp": "rl", "ss": "b", "srt": "sco", "se": "2999-01-01T00:00:00Z", "sv": "2019-12-12"}
    text = "account\n{sp}\n{ss}\n{srt}\n\n{se}\n\n\n{sv}\n".format_map(fields)
    signature = hmac.digest(base64.b64decode(AZURE_KEY), text.encode(), "sha256")
    return urlencode(fields | {"sig": base64.b64encode(signature)})


@pytest.mark.skipif(not shutil.which("azurite-blob"), reason="Azurite is not installed")
def test_azurite(data, use_environment, tmp_path):
    (port,) = free_ports(1)
    endpoint = f"http://127.0.0.1:{port}/account"
    words = f"azurite-blob --disableTelemetry --blobHost 127.0.0.1 --blobPort {port} --silent"
    words += " --inMemoryPersistence --skipApiVersionCheck"
    variables = {"PATH": os.environ["PATH"], "AZURITE_ACCOUNTS": f"account:{AZURE_KEY}"}
    connection = f"AccountName=account;BlobEndpoint={endpoint};AccountKey="
    ways = [
        {"AZURE_STORAGE_CONNECTION_STRING": connection + AZURE_KEY},
        {
            "AZURE_STORAGE_CONNECTION_STRING": f"BlobEndpoint={endpoint};"
            f"SharedAccessSignature={account_sas()}"
        },
        {"AZURE_STORAGE_ENDPOINT": endpoint, "AZURE_STORAGE_SAS_TOKEN": f"?{account_sas()}"},
        {
            "AZURE_STORAGE_ENDPOINT": endpoint,
            "AZURE_STORAGE_ACCOUNT_NAME": "account",
            "AZURE_STORAGE_ACCOUNT_KEY": AZURE_KEY,
        },
    ]
    use_environment(s3_environment(1))
    with subprocess.Popen(words.split(), cwd=tmp_path, env=variables) as server:
        try:
            assert wait_for_port(port, server)
            place = {f"{kind}_storage_authority": f"127.0.0.1:{port}" for kind in ("blob", "dfs")}
            place |= {f"{kind}_storage_scheme": "http" for kind in ("blob", "dfs")}
            files = pyarrow.fs.AzureFileSystem("account", account_key=AZURE_KEY, **place)
            files.create_dir("bucket")

            def put(key, content):
                with files.open_output_stream(f"bucket/{key.replace('/', '/a b+=é/')}") as file:
                    file.write(content)

            for key, content in data.objects.items():
                put(key, content)
            for way in ways:
                use_environment(s3_environment(1, **way))
                data.read("az://bucket/data")
                data.read(f"{ABFSS}/data/a b+=é/0.parquet")
            dataset = data.open("az://bucket/data/*/*.parquet")
            put("data/0.parquet", content)
            with pytest.raises(pqfeed.ChangedError):
                dataset[:]
            with pytest.raises(pqfeed.NotFoundError, match="no such container"):
                data.open("az://none/data")
            use_environment(s3_environment(1, AZURE_STORAGE_CONNECTION_STRING=connection + "AAAA"))
            with pytest.raises(pqfeed.StorageError, match="access denied; check the key"):
                data.open("az://bucket/data")
        finally:
            server.kill()
