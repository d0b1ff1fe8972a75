"""Signatures, odd keys and uploads, against a server that checks them."""

import pytest
from support.proxy import Response

# One file of 26 MB: three parts.
LARGE = ["dataset.num_files_train=1", "dataset.num_samples_per_file=12"]


def test_odd_keys_are_signed_listed_and_read(data, bucket, use_environment):
    names = [
        "a b",
        "a+b",
        "a%20b",
        "a=b&c",
        "é#1",
        "a<b>'c\"",
        "a~(b)!",
        "a:b@c,d;e$",
        " a ",
        "a..b",
    ]
    for name, content in zip(
        sorted(names, key=lambda each: f"{each}.p"), data.objects.values(), strict=True
    ):
        bucket.put(f"x=1 +%/{name}.parquet", content)
    use_environment(bucket.env)
    assert data.read(f"{bucket.address}/x=1 +%")["opens"] >= 10


@pytest.mark.parametrize("fault", ["parts", "error in a 200", "lost answer"])
def test_an_upload_in_parts_survives_faults(cli, tmp_path, bucket, proxy, fault):
    def choose(request):
        completes = request.kind == "POST" and "uploadId" in request.path
        if fault == "parts" and "partNumber=2" in request.path and proxy.faults_injected < 2:
            return [500, "drop"][proxy.faults_injected]
        if completes and not proxy.faults_injected:
            late_error = Response(200, b"<Error><Code>InternalError</Code></Error>")
            return {"error in a 200": late_error, "lost answer": "cut"}.get(fault)
        return None

    proxy.fault = choose
    cli("generate", f"{bucket.address}/flux", *LARGE, env=proxy.env)
    cli("generate", "flux", *LARGE)
    (local,) = tmp_path.glob("flux/train/*.parquet")
    assert bucket.get(f"flux/train/{local.name}") == local.read_bytes()
    assert {each.path.split("&")[0][-1] for each in proxy.requests if "partN" in each.path} == set(
        "123"
    )
    assert proxy.faults_injected > 0
    assert (
        cli.json(
            "run",
            f"{bucket.address}/flux",
            "reader.batch_size=4",
            "train.computation_time=0",
            env=bucket.env,
        )["io"]["bytes"]
        > 25e6
    )


def test_a_failed_upload_is_aborted_and_leaves_no_object(cli, bucket, proxy):
    proxy.fault = lambda request: 403 if "partNumber=2" in request.path else None
    error = cli.error("generate", f"{bucket.address}/flux", *LARGE, env=proxy.env)
    assert "cannot upload part 2" in error
    assert any(each.kind == "DELETE" and "uploadId" in each.path for each in proxy.requests)
    assert [key for key in bucket.objects() if key.endswith(".parquet")] == []
