"""Decode text files as Excel and Notepad save them."""

import codecs
import math
from contextlib import suppress
from functools import partial
from io import BufferedIOBase, BytesIO, TextIOWrapper
from typing import BinaryIO, TextIO, cast

from charset_normalizer import from_bytes

from ..errors import InputError

ENCODINGS = ["utf-16", "utf-8-sig", "cp1252"]
"""In order of precedence. UTF-16 needs a BOM. Ranking by mess ratio instead would misread short UTF-8 files."""
MAX_MESS_RATIO = 1.0
"""Windows-1252 decodes almost any bytes. Above this ratio they are binary data or text in another code page."""
BLOCK_BYTES = 2**20


def decode_text(data: bytes) -> str:
    """Return the text without its BOM and with its line endings unchanged. Raise `InputError` for binary data."""
    return open_text(BytesIO(data)).read()


def open_text(file: BufferedIOBase) -> TextIO:
    """Return a stream of the text that `decode_text` would return for the content of the seekable `file`.

    The whole file is validated first, one block at a time, since any of its bytes may rule out an encoding.
    """
    for encoding in ENCODINGS:
        with suppress(UnicodeError):
            _validate_text(file, encoding)
            file.seek(0)
            return TextIOWrapper(cast(BinaryIO, file), encoding, newline="")
    raise InputError("The file is not text in UTF-8, UTF-16 or Windows-1252. Save it as UTF-8.")


def _validate_text(file: BufferedIOBase, encoding: str) -> None:
    """Raise `UnicodeError` if `file` is not in `encoding`, and `InputError` if it has a NUL character."""
    file.seek(0)
    needs_mess_check = encoding == "cp1252"
    for block in codecs.iterdecode(iter(partial(file.read, BLOCK_BYTES), b""), encoding):
        if needs_mess_check and not block.isascii():
            needs_mess_check, data = False, block.encode(encoding)
            matches = from_bytes(data, cp_isolation=[encoding], threshold=math.inf, preemptive_behaviour=False)
            if not any(match.chaos <= MAX_MESS_RATIO for match in matches):
                raise UnicodeError
        if "\0" in block:
            raise InputError("The file has NUL characters, so it is not text. Save it as UTF-8 without them.")
