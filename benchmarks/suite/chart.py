"""The headline cases as bars on one scale. The chart brings its own background, light or dark."""

from html import escape

from suite.cases import CASES
from suite.report import number
from suite.results import Results

_SHOWN = ("flux48", "small-pages", "flux48-shuffled", "rewritten-shuffled")
_WIDTH, _LEFT, _LONGEST, _LINE = 720, 130, 500, 22
_STYLE = (
    "text{font:13px sans-serif;fill:#1f2328}.title{font-weight:bold}.page{fill:#fff}"
    ".ours{fill:#0969da}.limit{fill:#bf8700}.peer{fill:#8c959f}"
    "@media(prefers-color-scheme:dark){text{fill:#e6edf3}.page{fill:#0d1117}.ours{fill:#4493f8}}"
)
_KINDS = {
    **dict.fromkeys(("pqfeed", "pqfeed-unmapped", "pqfeed-kept", "pqfeed-python"), "ours"),
    **dict.fromkeys(("pread", "mapped-copy", "raw"), "limit"),
}


def _bar(name: str, rate: float, fastest: float, top: int) -> str:
    length, base = max(1, _LONGEST * rate / fastest), top + 13
    return (
        f'<text x="{_LEFT - 8}" y="{base}" text-anchor="end">{escape(name)}</text>'
        f'<rect class="{_KINDS.get(name, "peer")}" x="{_LEFT}" y="{top}" width="{length:.1f}"'
        f' height="16"/><text x="{_LEFT + length + 6:.1f}" y="{base}">{number(rate)}</text>'
    )


def svg(results: Results) -> str:
    panels = {
        case.title: {
            name: rate
            for name, entry in results.cases.get(case.name, {}).items()
            if (rate := entry.median("gb_per_s"))
        }
        for case in CASES
        if case.name in _SHOWN
    }
    fastest = max((rate for rates in panels.values() for rate in rates.values()), default=1)
    shapes, top = [], 0
    for title, rates in panels.items():
        if rates:
            heading = f"{escape(title)}: GB/s on one core, warm"
            shapes.append(f'<text class="title" x="12" y="{top + 26}">{heading}</text>')
            top += 38
        for name in sorted(rates, key=rates.__getitem__, reverse=True):
            shapes.append(_bar(name, rates[name], fastest, top))
            top += _LINE
    size = f'width="{_WIDTH}" height="{top + 12}"'
    head = f'<svg xmlns="http://www.w3.org/2000/svg" {size} viewBox="0 0 {_WIDTH} {top + 12}">'
    page = f'<title>Throughput</title><style>{_STYLE}</style><rect class="page" {size}/>'
    return "\n".join([head, page, *shapes, "</svg>\n"])
