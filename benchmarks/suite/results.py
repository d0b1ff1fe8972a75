"""The saved results, and medians over them."""

import json
import statistics
from dataclasses import asdict, dataclass, field
from pathlib import Path

from suite.context import Figures

FORMAT_VERSION = 1


@dataclass
class Entry:
    """One contender in one case. `tried` has the GB/s of each of its settings."""

    status: str = "ok"
    reason: str = ""
    variant: str = ""
    tried: dict[str, float | None] = field(default_factory=dict)
    runs: list[Figures] = field(default_factory=list)

    def values(self, key: str) -> list[float]:
        return [run[key] for run in self.runs if key in run] if self.status == "ok" else []

    def median(self, key: str) -> float | None:
        return statistics.median(values) if (values := self.values(key)) else None


@dataclass
class Results:
    tiny: bool = False
    machine: dict[str, str] = field(default_factory=dict)
    versions: dict[str, str] = field(default_factory=dict)
    dlio_generate_mb_per_s: float | None = None
    cases: dict[str, dict[str, Entry]] = field(default_factory=dict)

    def median(self, case: str, contender: str, key: str) -> float | None:
        return self.cases.get(case, {}).get(contender, Entry()).median(key)

    def save(self, path: Path) -> None:
        partial = path.with_suffix(".partial")
        saved = {"format_version": FORMAT_VERSION, **asdict(self)}
        partial.write_text(json.dumps(saved, indent=1) + "\n")
        partial.replace(path)

    @classmethod
    def load(cls, path: Path) -> "Results":
        try:
            saved = json.loads(path.read_text())
            if saved.pop("format_version") != FORMAT_VERSION:
                raise ValueError(f"its format_version is not {FORMAT_VERSION}")
            saved["cases"] = {
                case: {name: Entry(**entry) for name, entry in entries.items()}
                for case, entries in saved["cases"].items()
            }
            return cls(**saved)
        except (AttributeError, KeyError, TypeError, ValueError) as error:
            raise ValueError(f"{path} does not hold this benchmark's results: {error}") from None
