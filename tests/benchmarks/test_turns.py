import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[2] / "benchmarks"))

from suite.tools import NoResultError
from suite.turns import take_turns


def test_all_are_ready_before_any_is_timed_and_the_least_timed_goes_next():
    log = []

    def run(name, pass_s, fails=False):
        log.append(name.upper())
        for timed_s in range(0, 6, pass_s):
            yield timed_s
            log.append(name)
            if fails:
                raise OSError("gone")
        return {"pass_s": pass_s}

    outcomes = take_turns({"a": run("a", 1), "b": run("b", 3), "c": run("c", 2, fails=True)})
    assert "".join(log) == "ABCabcaaabaa"
    failure = outcomes.pop("c")
    assert isinstance(failure, NoResultError)
    assert (failure.status, str(failure)) == ("failed", "gone")
    assert outcomes == {"a": {"pass_s": 1}, "b": {"pass_s": 3}}
