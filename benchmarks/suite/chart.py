"""pqfeed against the fastest peer, with a panel for each storage.

The chart brings its own background, light or dark.
"""

from suite.cases import PEERS, STORAGES
from suite.datasets import DATASETS
from suite.report import TITLES, fastest_peer, measured, speed
from suite.results import Results

_WIDTH, _LEFT, _PANEL, _LONGEST = 900, 70, 276, 170
_TOP, _LINE, _BAR = 108, 40, 14
_BARS = {"pqfeed": "in order", "pqfeed-blocks": "with its block shuffle"}
_TITLE = "pqfeed's first epoch with default settings, against the fastest other reader in order"
_STYLE = (
    "text{font-family:sans-serif;font-size:13px;fill:#1f2328}.title{font-weight:bold}"
    ".page{fill:#fff}.pqfeed{fill:#0969da}.pqfeed-blocks{fill:#9ecbff}"
    ".level{stroke:#cf222e;stroke-dasharray:3}"
    "@media(prefers-color-scheme:dark){text{fill:#e6edf3}.page{fill:#0d1117}"
    ".pqfeed{fill:#4493f8}.pqfeed-blocks{fill:#2a4f80}.level{stroke:#ff7b72}}"
)


def _text(x: float, y: float, words: str, style: str = "plain") -> str:
    return f'<text class="{style}" x="{x:.0f}" y="{y:.0f}">{words}</text>'


def _bar(x: float, y: float, length: float, reader: str) -> str:
    return f'<rect class="{reader}" x="{x}" y="{y}" width="{length:.1f}" height="{_BAR}"/>'


def _ratios(results: Results, storage: str) -> dict[tuple[str, str], tuple[float, str]]:
    """By dataset and bar, each with its peer."""
    return {
        (name, reader): (speed(entries, reader) / speed(entries, peer), peer)
        for name, entries in measured(results, storage).items()
        for reader in _BARS
        if speed(entries, peer := fastest_peer(entries)) and speed(entries, reader)
    }


def svg(results: Results) -> str:
    panels = {storage: _ratios(results, storage) for storage in STORAGES}
    scale = _LONGEST / max([1, *(ratio for each in panels.values() for ratio, _ in each.values())])
    tops = {name: _TOP + line * _LINE for line, name in enumerate(DATASETS)}
    height = _TOP + len(tops) * _LINE
    parts = [_text(12, 22, _TITLE, "title")]
    parts += [_text(12, top + _BAR + 5, name) for name, top in tops.items()]
    for left, (reader, label) in zip((12, 110), _BARS.items(), strict=True):
        parts += [_bar(left, 35, _BAR, reader), _text(left + 20, 47, label)]
    parts += ['<path class="level" d="M300 33v18"/>', _text(308, 47, "the fastest other reader")]
    for index, (storage, ratios) in enumerate(panels.items()):
        left = _LEFT + index * _PANEL
        ran = {name for entries in measured(results, storage).values() for name in entries}
        parts += [
            _text(left, _TOP - 28, STORAGES[storage], "title"),
            _text(left, _TOP - 12, ", ".join(TITLES[peer] for peer in PEERS if peer in ran)),
        ]
        for (name, reader), (ratio, peer) in ratios.items():
            second = reader != "pqfeed"
            top = tops[name] + second * (_BAR + 1)
            label = f"{ratio:.1f}\N{MULTIPLICATION SIGN}" + ("" if second else f" {TITLES[peer]}")
            parts += [
                _bar(left, top, ratio * scale, reader),
                _text(left + max(ratio, 1) * scale + 5, top + 12, label),
            ]
        parts.append(f'<path class="level" d="M{left + scale:.1f} {_TOP - 4}V{height - 6}"/>')
    size = f'width="{_WIDTH}" height="{height}"'
    head = f'<svg xmlns="http://www.w3.org/2000/svg" {size} viewBox="0 0 {_WIDTH} {height}">'
    page = f'<title>{_TITLE}</title><style>{_STYLE}</style><rect class="page" {size}/>'
    return "\n".join([head, page, *parts, "</svg>\n"])
