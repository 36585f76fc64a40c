"""A table as Markdown, LaTeX and CSV. Text stays text in each."""

import csv
import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

_LATEX = str.maketrans(
    {character: "\\" + character for character in "#$%&_{}"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "|": r"\textbar{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "[": "{[}", "*": "{*}"}
    | {"±": r"$\pm$", "↑": r"$\uparrow$", "↓": r"$\downarrow$"}
)
_MARKDOWN = re.compile(r"[\\`*\[\]<>|&~$]|(?<![^\W_])_|_(?![^\W_])")

Rows = Sequence[Sequence[str]]
"""Headings first."""


def clear_results(folder: Path) -> None:
    """Ours may be of an earlier spec. Whatever else lies there is the user's."""
    for name in ("table.md", "table.tex", "table.csv", "map.png", "protocol.json", "report.html"):
        (folder / name).unlink(missing_ok=True)


def write_markdown(path: Path, tables: Iterable[tuple[str, Rows]]) -> None:
    """Each table comes with its caption."""

    def plain(text: str) -> str:
        return _MARKDOWN.sub(r"\\\g<0>", " ".join(text.split()))

    lines = []
    for caption, (head, *body) in tables:
        rows = ("| " + " | ".join(map(plain, row)) + " |" for row in (head, ["---"] * len(head), *body))
        lines += [plain(caption), "", *rows, ""]
    path.write_text("\n".join(lines), encoding="utf-8")


def write_latex(path: Path, tables: Iterable[tuple[str, Rows]]) -> None:
    def plain(text: str) -> str:
        return " ".join(text.split()).translate(_LATEX)

    lines = []
    for caption, rows in tables:
        head, *body = (" & ".join(map(plain, row)) + r" \\" for row in rows)
        lines += [r"\begin{table*}", rf"\caption{{{plain(caption)}}}", rf"\begin{{tabular}}{{{'l' * len(rows[0])}}}"]
        lines += [r"\hline", head, r"\hline", *body, r"\hline", r"\end{tabular}", r"\end{table*}", ""]
    path.write_text("\n".join(lines), encoding="utf-8")


def write_csv(path: Path, columns: Sequence[str], rows: Iterable[Mapping[str, Any]]) -> None:
    def plain(value: Any) -> Any:
        return f"'{value}" if isinstance(value, str) and value.lstrip().startswith(tuple("=+-@")) else value

    with path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([columns, *([plain(row.get(column)) for column in columns] for row in rows)])
