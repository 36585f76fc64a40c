"""Plotly figures as plain data. Plotly reads tags in labels, so every user's text goes through `plain`."""

import html
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from posesweep.experiments.report.page import Figure

BLUE, GREY, ORANGE = "#2563a8", "#9aa5b4", "#d9480f"
_CURVE_POINTS = 40


@dataclass(frozen=True)
class Scored:
    """A trial with its final score, or with the forecast of it."""

    number: int
    params: Mapping[str, Any]
    value: float
    complete: bool
    wins: bool

    @property
    def hover(self) -> str:
        return f"trial {self.number}: {self.value:.4g}{'' if self.complete else ' (forecast)'}"


def plain(text: object) -> str:
    return html.escape(str(text), quote=False)


def axis(title: str, **more: Any) -> dict[str, Any]:
    return {"title": {"text": plain(title), "standoff": 8}, "automargin": True, "zeroline": False, **more}


def figure(data: list[dict[str, Any]], **layout: Any) -> Figure:
    common = {"margin": {"t": 36, "r": 24, "b": 56, "l": 56}, "hovermode": "closest", "font": {"family": "system-ui"}}
    return {"data": data, "layout": common | {"legend": {"orientation": "h", "y": 1, "yanchor": "bottom"}} | layout}


def dots(trials: Sequence[Scored], x: Sequence[Any], y: Sequence[Any]) -> list[dict[str, Any]]:
    styles = {
        "stopped early (forecast)": {"color": GREY, "symbol": "circle-open", "size": 7},
        "complete": {"color": BLUE, "size": 8},
        "winner": {"color": ORANGE, "symbol": "star", "size": 15},
    }
    traces = []
    for kind, (name, marker) in enumerate(styles.items()):
        if own := [n for n, trial in enumerate(trials) if trial.complete + trial.wins == kind]:
            places = {"x": [x[n] for n in own], "y": [y[n] for n in own], "text": [trials[n].hover for n in own]}
            traces.append({"mode": "markers", "name": name, "marker": marker, "hoverinfo": "text", **places})
    return traces


def against(trials: Sequence[Scored], values: Sequence[Any], name: str, objective: str, **x_axis: Any) -> Figure:
    traces = dots(trials, values, [trial.value for trial in trials])
    return figure(traces, xaxis=axis(name, **x_axis), yaxis=axis(objective))


def by_label(trials: Sequence[Scored], labels: Sequence[str], name: str, objective: str) -> Figure:
    """`trials` come best first, and so do their labels."""
    shown = list(map(plain, labels))
    return against(trials, shown, name, objective, type="category", categoryarray=list(dict.fromkeys(shown)))


def ternary(trials: Sequence[Scored], key: str, corners: Sequence[str], sign: int) -> Figure:
    """Two weights and the sum of the others, so that no share is rescaled."""
    trials = trials[::-1]  # The best are drawn last.
    weights = [trial.params[key] for trial in trials]
    others = " + ".join(name for name in weights[0] if name not in corners)
    values = [trial.value for trial in trials]
    low, high = np.quantile(values, [0, 0.9] if sign > 0 else [0.1, 1]).tolist()
    marker = {
        "color": values,
        "cmin": low,
        "cmax": high,
        "colorscale": "Viridis",
        "reversescale": sign < 0,
        "colorbar": {"thickness": 12, "len": 0.8},
        "size": [18 if trial.wins else 12 if trial.complete else 7 for trial in trials],
        "symbol": ["star" if trial.wins else "circle" for trial in trials],
        "line": {"width": 0.5, "color": "white"},
    }
    shares = {side: [one[name] for one in weights] for side, name in zip("bc", corners, strict=True)}
    shares["a"] = [max(0, 1 - b - c) for b, c in zip(shares["b"], shares["c"], strict=True)]
    trace = {"type": "scatterternary", "mode": "markers", "marker": marker, "cliponaxis": False, **shares}
    titles = zip("abc", [others[:60], *corners], strict=True)
    axes = {f"{side}axis": {"title": {"text": plain(name)}, "gridcolor": "#e6e9ee"} for side, name in titles}
    hover = {"text": [trial.hover for trial in trials], "hoverinfo": "text+a+b+c"}
    return figure([trace | hover], ternary=axes, margin={"t": 50, "r": 60, "b": 60, "l": 60})


def lines(name: str, curves: Mapping[str, Mapping[int, float]], colour: str, width: float) -> dict[str, Any]:
    """Many curves as one trace with gaps, which a browser draws at once."""
    x: list[int | None] = []
    y: list[float | None] = []
    text: list[str] = []
    for label, curve in curves.items():
        steps = list(curve)[:: -max(1, len(curve) // _CURVE_POINTS)][::-1]
        x += [*steps, None]
        y += [*(curve[step] for step in steps), None]
        text += [plain(label)] * (len(steps) + 1)
    mode = "lines+markers" if max(map(len, curves.values()), default=0) == 1 else "lines"
    line = {"color": colour, "width": width}
    return {"name": plain(name), "x": x, "y": y, "text": text, "mode": mode, "line": line, "hoverinfo": "text+x+y"}
