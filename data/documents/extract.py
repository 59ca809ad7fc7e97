"""Detect a document's format from its content, and extract its text. Each reader imports its library on first use.

In this package, the message of an `InputError` is a predicate, such as "is empty.". The caller prepends the subject.
"""

import gzip
import json
import zlib
from collections.abc import Iterable
from io import BytesIO
from pathlib import Path

from ...errors import InputError
from ...utils.text_decoding import decode_text
from .finqa import format_finqa_page
from .limits import check_text_length
from .markup import convert_markup

MAX_FILE_BYTES = 32 * 2**20
PDF_SIGNATURE = b"%PDF-"
GZIP_SIGNATURE = b"\x1f\x8b"
ZIP_SIGNATURE = b"PK\x03\x04"


def read_context(path: Path) -> str:
    """Return the text of the document at `path`. A .json file must be a FinQA record."""
    try:
        with path.open("rb") as file:
            text = extract_text(file.read(MAX_FILE_BYTES + 1), str(path))
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from None
    if path.suffix.lower() != ".json":
        return text
    try:
        return format_finqa_page(json.loads(text))
    except (ValueError, KeyError, TypeError):
        raise InputError(f"{path} is not one FinQA record, with pre_text, table and post_text.") from None


def extract_text(content: bytes, name: str = "The file") -> str:
    """Return the text of a PDF, xlsx, HTML or text file, which may be gzip-compressed.

    Tables are pipe-delimited rows, and a form feed ends each page. `name` is the subject of error messages.
    """
    chunks, length = [], 0
    try:
        if content.startswith(GZIP_SIGNATURE):
            content = _decompress(content)
        if len(content) > MAX_FILE_BYTES:
            raise InputError(f"has more than {MAX_FILE_BYTES // 2**20} MiB, which is the limit.")
        for chunk in _extract_chunks(content):
            chunks.append(chunk)
            check_text_length(length := length + len(chunk))
        if not any(map(str.strip, chunks)):
            is_pdf = content.startswith(PDF_SIGNATURE)
            raise InputError("has no text. If it is a scan, run OCR on it first." if is_pdf else "is empty.")
    except InputError as error:
        raise InputError(f"{name} {error}") from None
    return "".join(chunks)


def _decompress(content: bytes) -> bytes:
    """Return at most one byte more than `MAX_FILE_BYTES`."""
    try:
        return gzip.GzipFile(fileobj=BytesIO(content)).read(MAX_FILE_BYTES + 1)
    except (OSError, EOFError, zlib.error):
        raise InputError("is a damaged gzip file.") from None


def _extract_chunks(content: bytes) -> Iterable[str]:
    if content.startswith(PDF_SIGNATURE):
        from .pdf import extract_pdf_text

        return [extract_pdf_text(content)]
    if content.startswith(ZIP_SIGNATURE):
        from .xlsx import extract_xlsx_lines

        return extract_xlsx_lines(content)
    try:
        text = decode_text(content)
    except InputError:
        raise InputError("is not a PDF, an xlsx workbook, or text in UTF-8, UTF-16 or Windows-1252.") from None
    return [convert_markup(text.replace("\r\n", "\n").replace("\r", "\n"))]
