"""Reading a text file however it was saved."""

import codecs
import re
from pathlib import Path

from testbed.errors import InputError

_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
}


def read(file: Path, most_bytes: int) -> str:
    try:
        with file.open("rb") as stream:
            data = stream.read(most_bytes + 1)
    except OSError as error:
        raise InputError(f"{file}: cannot read it: {error.strerror}. Check the path.") from error
    if len(data) > most_bytes:
        raise InputError(
            f"{file}: it is larger than {most_bytes // 10**6} MB. Is this the right file?"
        )
    encoding = next((name for mark, name in _MARKS.items() if data.startswith(mark)), "utf-8-sig")
    if encoding == "utf-8-sig" and b"\0" in data[:2]:
        encoding = "utf-16-le" if data[0] else "utf-16-be"
    try:
        text = data.decode(encoding)
    except UnicodeDecodeError:
        text = data.decode("cp1252", errors="replace")
    # Text pasted from a page brings no-break spaces, and DOS editors end a file with Ctrl-Z.
    return re.sub(r"\r\n?", "\n", text).replace("\u00a0", " ").rstrip("\x1a")
