"""Fixtures for the end-to-end tests. Their helpers are in tests/harness.py and tests/oracle.py."""

import os

import pytest
from harness import Cli, write_dataset
from support.evaluation import plain, results  # noqa: F401
from support.s3 import bucket, proxy, s3_server  # noqa: F401

os.environ["AWS_EC2_METADATA_DISABLED"] = "true"


@pytest.fixture(scope="session", autouse=True)
def own_host_cache(tmp_path_factory):
    """Or a run would find what an earlier one computed."""
    os.environ["PQFEED_HOST_CACHE"] = str(tmp_path_factory.mktemp("host-cache"))


@pytest.fixture
def cli(tmp_path):
    """Runs `pqfeed` in the test's own folder."""
    return Cli(tmp_path)


@pytest.fixture
def use_environment(monkeypatch):
    """Gives this process exactly these variables, until the test ends."""

    def use(variables):
        for name in os.environ.keys() - variables.keys():
            monkeypatch.delenv(name)
        for name, value in variables.items():
            monkeypatch.setenv(name, value)

    return use


@pytest.fixture(scope="session")
def tiny_dataset(tmp_path_factory):
    """Five files of 24 rows in groups of 8, shared by the tests: do not change it."""
    return write_dataset(tmp_path_factory.mktemp("tiny"), [24] * 5)
