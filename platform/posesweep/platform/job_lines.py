"""How a job speaks to whoever submitted it: through marked lines among all else in its log."""

import json
import sys
from typing import Any

REQUEST_FILE = "posesweep-request.json"
_MARK = "posesweep."


def say(kind: str, content: Any) -> None:
    # One write, from the start of a line, so that no other output runs into it.
    print(f"\n{_MARK}{kind} {json.dumps(content)}\n", end="", file=sys.__stdout__, flush=True)


def parse_line(line: str) -> tuple[str, Any] | None:
    kind, _, content = line.removeprefix(_MARK).partition(" ")
    if not (line.startswith(_MARK) and kind.isalpha()):
        return None
    return kind, json.loads(content)
