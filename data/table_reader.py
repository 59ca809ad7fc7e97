"""Read the rows of a table in any supported format. Each reader imports its library on first use."""

import gzip
import json
import re
import warnings
import zlib
from collections.abc import Callable, Iterator, Sequence
from io import BufferedIOBase, BytesIO
from itertools import islice
from pathlib import Path
from typing import Any, TextIO

from ..errors import InputError
from ..utils.text_decoding import open_text
from .columns import (
    MAX_HEADER_LINE,
    MissingColumnError,
    NumberedRows,
    build_row,
    convert_record,
    guess_header,
    is_data_row,
    is_header,
)
from .csv_reader import read_csv
from .jsonl_reader import read_jsonl
from .xlsx_cells import iter_sheet_rows

_HUB_DATASET = re.compile(r"(?:^|/)hf:/*(?:datasets/)?(?P<name>[^:@]+)(?::(?P<subset>[^@]+))?(?:@(?P<split>.+))?$")


def is_hub_dataset(path: Path | str) -> bool:
    """Whether `path` has the form `hf:OWNER/NAME[:SUBSET][@SPLIT]`, possibly joined to a directory."""
    return bool(_HUB_DATASET.search(str(path)))


def read_table(path: Path, input_names: Sequence[str]) -> NumberedRows:
    """Yield the rows of `path`. `input_names`, the names of the input column, distinguish the header from a title."""
    suffix = path.suffix.lower()
    try:
        if path.is_dir() or is_hub_dataset(path):
            yield from _read_dataset(path)
        elif suffix == ".parquet":
            yield from _read_parquet(path)
        elif suffix == ".xlsx":
            yield from _read_xlsx(path, input_names)
        elif path.name.lower().removesuffix(".gz").endswith((".jsonl", ".ndjson")):
            yield from read_jsonl(path)
        elif reader := _TEXT_READERS.get(Path(path.name.lower().removesuffix(".gz")).suffix):
            with _open_seekable(path) as file, open_text(gzip.open(file) if suffix == ".gz" else file) as text:
                yield from reader(text, input_names)
        else:
            raise InputError("its name must end in .csv, .tsv, .jsonl, .json, .parquet, .xlsx or .txt.")
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror or _summarize_error(error)}.") from None
    except (EOFError, zlib.error):
        raise InputError(f"Cannot read {path}: the gzip data is damaged or incomplete.") from None
    except InputError as error:
        error.args = (f"Cannot read {path}: {error}",)  # Callers catch subclasses, so the type is preserved.
        raise


def _summarize_error(error: Exception) -> str:
    return str(error).strip().partition("\n")[0].rstrip(".")


def _open_seekable(path: Path) -> BufferedIOBase:
    """A named pipe can be read only once, so its content is held in memory."""
    return path.open("rb") if path.is_file() else BytesIO(path.read_bytes())


def _read_txt(lines: Iterator[str], input_names: Sequence[str]) -> NumberedRows:
    return ((number, [(input_names[0], line)]) for number, line in enumerate(lines, start=1) if line.strip())


def _read_json(file: TextIO, _: Sequence[str]) -> NumberedRows:
    """Read a list of objects, either at the top level or as the only list in an object. It is held in memory."""
    try:
        document = json.load(file)
    except (ValueError, RecursionError) as error:
        raise InputError(f"it is not JSON ({error}). If it has one object per line, name it .jsonl.") from None
    values = document.values() if isinstance(document, dict) else [document]
    lists = [value for value in values if isinstance(value, list)]
    if len(lists) != 1:
        raise InputError(f"it must contain one list, with an object for each row, but it contains {len(lists)}.")
    return enumerate(map(convert_record, lists[0]), start=1)


_TEXT_READERS: dict[str, Callable[[TextIO, Sequence[str]], NumberedRows]] = {
    ".csv": read_csv,
    ".tsv": read_csv,
    ".json": _read_json,
    ".txt": _read_txt,
}


def _read_parquet(path: Path) -> NumberedRows:
    from pyarrow import ArrowException
    from pyarrow.parquet import ParquetFile

    try:
        with path.open("rb") as file:
            records = (record for batch in ParquetFile(file).iter_batches(1_000) for record in batch.to_pylist())
            yield from enumerate(map(convert_record, records), start=1)
    except ArrowException as error:
        raise InputError(f"{_summarize_error(error)}.") from None


def _read_dataset(path: Path) -> NumberedRows:
    """Read one split of a Hugging Face dataset, from the hub or a directory. Class indices become class names."""
    import datasets

    hub_match = None if path.is_dir() else _HUB_DATASET.search(str(path))
    name, subset, split = hub_match.groups() if hub_match else (str(path), None, None)
    try:
        is_saved_to_disk = any((path / filename).exists() for filename in ("state.json", "dataset_dict.json"))
        dataset: Any = datasets.load_from_disk(name) if is_saved_to_disk else datasets.load_dataset(name, subset)
    except Exception as error:  # The hub, Arrow and each file format raise different types.
        raise InputError(f"{_summarize_error(error)}.") from None
    if isinstance(dataset, dict):
        split = split or ("train" if len(dataset) > 1 else next(iter(dataset)))
        if split not in dataset:
            raise InputError(f"it has no {split} split, only {', '.join(map(str, dataset))}.")
        dataset = dataset[split]
    class_names = {
        column: dict(enumerate(feature.names))
        for column, feature in dataset.features.items()
        if hasattr(feature, "names")
    }
    for row_number, record in enumerate(dataset, start=1):
        labels = {column: names.get(record[column]) for column, names in class_names.items()}
        yield row_number, convert_record(record | labels)


def _read_xlsx(path: Path, input_names: Sequence[str]) -> NumberedRows:
    """Read the only sheet that has an input column."""
    from openpyxl import load_workbook

    with path.open("rb") as file, warnings.catch_warnings(action="ignore"):
        try:
            worksheets = load_workbook(file, read_only=True, data_only=True).worksheets
            first_rows = {sheet: list(islice(iter_sheet_rows(sheet), MAX_HEADER_LINE)) for sheet in worksheets}
        except Exception as error:  # From zipfile, the XML parser or openpyxl.
            raise InputError(f"it is not an Excel workbook ({_summarize_error(error)}).") from None
        sheets = [sheet for sheet, rows in first_rows.items() if any(is_header(row, input_names) for row in rows)]
        if not sheets:
            candidates = [row for rows in first_rows.values() for row in rows]
            raise MissingColumnError(input_names[0], guess_header(candidates))
        if len(sheets) > 1:
            raise InputError(f"its sheets {sheets[0].title} and {sheets[1].title} both have an input column. Keep one.")
        numbered_rows = enumerate(iter_sheet_rows(sheets[0]), start=1)
        header = next(cells for _, cells in numbered_rows if is_header(cells, input_names))
        yield from ((number, build_row(cells, header)) for number, cells in numbered_rows if is_data_row(cells, header))
