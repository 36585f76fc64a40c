"""Keeping credentials out of logs, params and messages."""

import os
import re
from urllib.parse import unquote

_SECRET_NAME = re.compile(r"(^|[._-])(token|secret|password|passwd|(api|access|secret)_?key)$|^pgpassword$", re.I)
_SPECIAL_TOKEN = re.compile(r"(pad|cls|sep|bos|eos|unk|mask)_token$", re.I)
_URL_PASSWORD = re.compile(r"(?<=://)([^/:@\s]*):([^\s/]+)@")
_QUERY_PASSWORD = re.compile(r"(?<=[?&]password=)[^&\s]+")
MASK = "***"


def is_secret(name: str, value: object) -> bool:
    """By its name. A tokenizer's special tokens are no secrets."""
    return isinstance(value, str) and bool(_SECRET_NAME.search(name)) and not _SPECIAL_TOKEN.search(name)


def holds_url_password(text: str) -> bool:
    return bool(_URL_PASSWORD.search(text) or _QUERY_PASSWORD.search(text))


def redact(text: str) -> str:
    """`text` without passwords in URLs, and without the value of any secret in the environment."""
    secrets = set()
    for name, value in os.environ.items():
        if is_secret(name, value):
            secrets.add(value)
        elif "@" in value and (match := _URL_PASSWORD.search(value)):
            secrets |= {match[2], unquote(match[2])}
    for secret in sorted(secrets, key=len, reverse=True):
        if len(secret) >= 6:  # Shorter values are switches such as "1" or "true".
            text = text.replace(secret, MASK)
    return _QUERY_PASSWORD.sub(MASK, _URL_PASSWORD.sub(rf"\1:{MASK}@", text))
