"""No command replaces a file without --force, and none ever replaces an input."""

import shutil

import pytest
from harness import folder_contents, mpirun
from support.evaluation import QUICK, report, saved, tiny

RUN = ("run", "data", "reader.batch_size=4", "train.computation_time=0")
BRIEFLY = ("--readers=paged", "--no-microbench")


@pytest.fixture
def refuses(cli, tiny_dataset):
    shutil.copytree(tiny_dataset, cli.folder / "data")

    def check(*words):
        before = folder_contents(cli.folder)
        error = cli.error(*words, status=2)
        assert folder_contents(cli.folder) == before
        return error

    return check


def put(cli, name):
    (cli.folder / name).parent.mkdir(parents=True, exist_ok=True)
    (cli.folder / name).write_text("mine")


@pytest.mark.parametrize(
    ("command", "name"),
    [
        *(("run", f"out/{name}.json") for name in ("summary", "result", "7_output")),
        ("run", "digests.tsv"),
        *(
            (command, name)
            for command in ("evaluate", "report")
            for name in ("out/report.md", "out/results.csv", "out/timeline.svg", "notes.md")
        ),
        ("evaluate", "out/results.json"),
    ],
)
def test_a_file_in_the_way_needs_force(cli, refuses, plain, command, name):
    words = {
        "run": (*RUN, "-o", "out", "--digests", "digests.tsv"),
        "evaluate": tiny(cli, *BRIEFLY, "--markdown", "notes.md"),
        "report": ("report", plain[0].folder / "out", "-o", "out", "--markdown", "notes.md"),
    }[command]
    put(cli, name)
    error = refuses(*words)
    assert name in error
    assert "--force" in error
    cli(*words, "--force")
    assert b"mine" not in folder_contents(cli.folder).values()


@pytest.mark.parametrize("prefix", [(), mpirun(2)], ids=["alone", "mpirun"])
def test_a_forced_run_leaves_nothing_of_the_earlier_one(cli, refuses, prefix):
    cli(*RUN, "--accelerators=3", "-o", "out")
    cli("report", "out")
    put(cli, "out/notes.txt")
    cli(*RUN, "-o", "out", "--force", prefix=prefix)
    assert len(list(cli.folder.glob("out/*_output.json"))) == (2 if prefix else 1)
    assert report(cli, "notes.txt") == "mine"
    assert not (cli.folder / "out/report.md").exists()


@pytest.mark.parametrize("name", ["data/train/part_0001.parquet", "data/train/new.parquet", "link"])
def test_digests_never_touch_the_data(cli, refuses, name):
    (cli.folder / "link").symlink_to("data/train/part_0002.parquet")
    assert name in refuses(*RUN, "--digests", name, "--force")


def test_no_new_train_folder_hides_data(cli, refuses, plain):
    for words in [RUN, ("evaluate", "data"), ("report", plain[0].folder / "out")]:
        assert "would no longer see" in refuses(*words, "-o", "train/results", "--force")
    assert "would no longer see" in refuses("generate", "train", "dataset.num_samples_per_file=1")
    assert not (cli.folder / "train").exists()


def test_a_workload_or_a_plan_is_never_replaced(cli, refuses):
    (cli.folder / "w.md").write_text("reader: {batch_size: 4}")
    (cli.folder / "p.json").write_text('{"evaluations": [{"name": "a", "arguments": "data"}]}')
    counts = ("-w", "w.md", "dataset.num_files_train=5", "dataset.num_samples_per_file=24")
    for words in [
        (*RUN, *counts, "--digests", "w.md"),
        ("evaluate", "data", *counts, "--markdown", "w.md"),
        ("evaluate", "--plan", "p.json", "--markdown", "p.md"),
    ]:
        assert "is an input" in refuses(*words, "--force")


def test_a_report_that_was_edited_is_kept(cli, refuses):
    words = ("evaluate", "data", *QUICK, *BRIEFLY, "--min-time=0", "-o", "out")
    cli(*words)
    first = saved(cli)
    for again in [words, ("report", "out")]:
        cli(*again)
        put(cli, "out/report.md")
        before = folder_contents(cli.folder)
        assert "out/report.md would be lost" in cli(*again, status=2).stderr
        assert folder_contents(cli.folder) == before
        cli(*again, "--force")
        assert report(cli).startswith("# Can")
    assert saved(cli) == first
    assert "holds an evaluation" in refuses(*RUN, "-o", "out", "--force")
