"""Users' text, made safe to be a file's name or to be shared."""

import hashlib
import os
import re

_UNSAFE = re.compile(r'[\x00-\x1f<>:"/\\|?*%]|^\.|[. ]\Z')
_TAKEN = re.compile(r"(con|prn|aux|nul|com\d|lpt\d)(\..*)?|run_logs|metrics\.csv|configuration\.yaml", re.IGNORECASE)
_NAME_BYTES = 160  # most file systems take 255, and suffixes follow


def file_name(text: str) -> str:
    """`text` as one name that every system accepts. Ordinary names stay as they are, and different ones differ."""
    name = _UNSAFE.sub(lambda found: f"%{ord(found[0]):02X}", text) or "%"
    if _TAKEN.fullmatch(name):
        name = f"%{ord(name[0]):02X}{name[1:]}"
    encoded = os.fsencode(name)
    if len(encoded) > _NAME_BYTES:
        name = f"{name[:32]}%{hashlib.sha256(encoded).hexdigest()[:16]}"
    return name


def without_secrets(text: str) -> str:
    """`text` without the passwords and queries of the URLs in it, fit for a log or a file that gets shared."""
    return re.sub(r"(://[^\s?']*)\?[^\s']*", r"\1", re.sub(r"(://[^\s/:@]*):[^\s/]*@", r"\1@", text))
