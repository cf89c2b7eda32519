"""Puts figures into the manual, and draws its chart."""

import os
import platform
import re
from collections.abc import Mapping, Sequence
from pathlib import Path

import psutil

from benchmarks.harness import ROOT, Ratio, Table, require

PAGE = ROOT / "docs/benchmarks.md"
ACCURACY = ROOT / "docs/accuracy.md"
CHART = ROOT / "docs/images/benchmarks.svg"

_LABEL_WIDTH, _BAR_WIDTH, _ROW_HEIGHT = 240, 400, 26
_RATIO_ROW = re.compile(r"^\| ([^|`]+) \|[^|]+\|[^|]+\| ([\d.]+)×[^|]*\| (?:([\d.]+)×)? \|$", re.M)


def write(tables: Mapping[str, Table]) -> None:
    """The figures of benchmarks that were not run stay as they are."""
    for name, figures in {"hardware": _hardware(), **tables}.items():
        page = ACCURACY if name in ("selection", "grouping") else PAGE
        before, opening, rest = page.read_text().partition(f"<!-- {name} -->\n")
        _, closing, after = rest.partition("<!-- end -->")
        require(closing, f"{page} has no place for the figures of {name}")
        page.write_text(f"{before}{opening}\n{figures}\n\n{closing}{after}")
    # From the page, so that it also shows the figures that were not measured again.
    rows = _RATIO_ROW.findall(PAGE.read_text())
    CHART.write_text(
        _chart(
            [
                Ratio(label, 0, 0, float(value), float(target) if target else None)
                for label, value, target in rows
            ]
        )
    )


def _hardware() -> str:
    model = re.search(r"model name\s*: (.+)", Path("/proc/cpuinfo").read_text())
    return (
        f"Measured on {os.cpu_count()} cores of {model[1] if model else platform.machine()} with "
        f"{psutil.virtual_memory().total / 2**30:.0f} GB of memory, under Linux and Python "
        f"{platform.python_version()}. The five-minute load average was {os.getloadavg()[1]:.1f}."
    )


def _chart(ratios: Sequence[Ratio]) -> str:
    scale = _BAR_WIDTH / max(max(ratio.value, ratio.target or 0) for ratio in ratios)
    width, height = _LABEL_WIDTH + _BAR_WIDTH + 60, _ROW_HEIGHT * (len(ratios) + 1) + 20
    shapes = [
        f'<rect width="{width}" height="{height}" fill="#fff"/>',
        f'<text x="{_LABEL_WIDTH}" y="22">Multiples of the floor. The black mark is the target.</text>',
    ]
    for row, ratio in enumerate(ratios, 1):
        top, bar, mark = row * _ROW_HEIGHT + 10, ratio.value * scale, (ratio.target or 0) * scale
        colour = "#3b78b5" if ratio.met else "#d9822b"
        shapes += [
            f'<text x="{_LABEL_WIDTH - 8}" y="{top + 14}" text-anchor="end">{ratio.label}</text>',
            f'<rect x="{_LABEL_WIDTH}" y="{top}" width="{bar:.0f}" height="18" fill="{colour}"/>',
            f'<text x="{_LABEL_WIDTH + max(bar, mark) + 8:.0f}" y="{top + 14}">{ratio.value:.2f}×</text>',
        ]
        if mark:
            shapes.append(f'<rect x="{_LABEL_WIDTH + mark:.0f}" y="{top - 2}" width="2" height="22"/>')
    size = f'width="{width}" height="{height}" font-family="sans-serif" font-size="13"'
    return "\n".join([f'<svg xmlns="http://www.w3.org/2000/svg" {size}>', *shapes, "</svg>\n"])
