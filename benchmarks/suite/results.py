"""The saved results, and medians over them."""

import json
import re
import statistics
from dataclasses import asdict, dataclass, field
from pathlib import Path

FORMAT_VERSION = 2
Figures = dict[str, float]
# The innermost objects get a line each.
_INNERMOST = re.compile(r"\{[^{}]*\}")


@dataclass
class Entry:
    """One reader in one case. `tried` has the GB/s of each of its settings."""

    status: str = "ok"
    reason: str = ""
    variant: str = ""
    tried: dict[str, float] = field(default_factory=dict)
    file_bytes: int = 0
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
    cases: dict[str, dict[str, Entry]] = field(default_factory=dict)

    def median(self, case: str, reader: str, key: str) -> float | None:
        return self.cases.get(case, {}).get(reader, Entry()).median(key)

    def save(self, path: Path) -> None:
        partial = path.with_suffix(".partial")
        saved = {"format_version": FORMAT_VERSION, **asdict(self)}
        text = json.dumps(saved, indent=1)
        partial.write_text(_INNERMOST.sub(lambda run: " ".join(run[0].split()), text) + "\n")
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
