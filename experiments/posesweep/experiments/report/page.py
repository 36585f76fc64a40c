"""A page's parts, and its HTML. Jinja escapes all text, and the page's own policy forbids it every request."""

import base64
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, TypedDict

import jinja2
from plotly.offline import get_plotlyjs

from posesweep.experiments.display import cell
from posesweep.model.formats import replacing
from posesweep.platform.errors import UsageError

_MARK = b"<!doctype html><!-- posesweep report -->"

Figure = dict[str, Any]
"""Plotly's `data` and `layout`."""


class Section(TypedDict, total=False):
    title: str
    notes: list[str]
    tables: list[list[list[str]]]
    figures: list[Figure]
    pictures: list[tuple[str, str]]
    code: list[str]


class Page(TypedDict):
    name: str
    facts: str
    verdict: str
    flags: list[str]
    sections: list[Section]


def new_page(result: Mapping[str, Any], verdict: str, sections: Iterable[Section | None]) -> Page:
    tags = result["tags"]
    data = tags.get("dataset") and f"data: {tags['dataset']}{' (synthetic)' * (tags.get('synthetic') == 'true')}"
    facts = " · ".join(filter(None, [result["kind"], result["state"], result.get("reason"), data]))
    flags, shown = result.get("flags", []), [section for section in sections if section]
    return {"name": result["name"], "facts": facts, "verdict": verdict, "flags": flags, "sections": shown}


def table(headings: Iterable[str], rows: Iterable[Iterable[Any]]) -> list[list[str]]:
    return [list(headings), *([cell(value) for value in row] for row in rows)]


def picture(caption: str, png: bytes) -> tuple[str, str]:
    return caption, base64.b64encode(png).decode()


def write_page(page: Page, path: Path) -> None:
    """It replaces an earlier report, and no other file."""
    if path.is_dir() or (path.exists() and not path.read_bytes().startswith(_MARK)):
        raise UsageError(f"{path} exists, and is not a report. Choose another --out.")
    environment = jinja2.Environment(loader=jinja2.PackageLoader(__package__, "."), autoescape=True, trim_blocks=True)
    has_figures = any(section.get("figures") for section in page["sections"])
    html = environment.get_template("page.html").render(**page, plotly=get_plotlyjs() if has_figures else "")
    path.parent.mkdir(parents=True, exist_ok=True)
    with replacing(path) as draft:
        draft.write_bytes(_MARK + html.encode())
