"""Read the unit of a table cell. The nearest statement applies: cell, row, column, section, table, then document."""

import re
from collections import Counter
from dataclasses import replace

from ..parsing.document import Document
from ..parsing.normalization import normalize_report_text
from ..parsing.table import Table
from ..tagged_context import TableCell
from .units import (
    BASIS_POINT,
    BASIS_POINTS,
    PERCENT,
    SCALE_WORD,
    SCALES,
    Quantity,
    Unit,
    parse_share_scale,
    parse_unit,
)

MAX_SHARE_COUNT = 3e10
"""If a table's scale implies more shares than this, it does not apply to them."""
MAX_AMOUNT = 1e13
"""If the document's scale implies a larger amount than this, it does not apply to the table."""
MIN_UNSCALED_NUMBER = 1e6
"""Numbers are in single units if no scale is stated and one in their column is at least this large."""
MAX_ROW_DISTANCE = 60
"""The number of rows above and below a cell whose notation is evidence of its unit."""
MIN_DOCUMENT_SCALE_SHARE = 0.75
"""The fraction of a document's unit notes that must agree for their scale to apply to the tables without one."""

_CENTS = re.compile(r"\.[0-9]{2}")
_CURRENCY_SIGN = re.compile("[$€£¥₹]")
# "Dividends ($1.04 per share)" and "common stock, 500 shares authorized" label amounts.
_ASIDE = re.compile(
    rf"\([^()]*(?:[0-9]|{SCALE_WORD})[^()]*\)|\bexcept\b[^()]*|\bshares? (?:data )?in (?:{SCALE_WORD})s|\bpar value.*"
    r"|[0-9][0-9.]* (?:[mb]illion )?(?:per (?:\w+ )?share|shares (?:authorized|issued|in|at|as of))\b.*"
)
# Some extracted headings lack spaces, as in "average price paidper share".
_PRICE = re.compile(
    r"per[ -]?(?:[a-z]+ ){0,3}(?:share|unit|ads|option)\b|\beps\b|average.?grant.?date|(?:exercise|share) ?price"
)
_POSSIBLE_PRICE = re.compile(
    r"\bper\b|(?<!purchase )(?<!transaction )prices?\b|grant.?date|average.?fair|\b(?:diluted|basic)\b"
)
_SHARES = re.compile(
    r"(?:\b|of)shares|\bshare count|^(?:share |stock )?(?:options|units|rsus|awards)$"
    r"|number ?of ?(?:securities|options|units|rsus)|number (?:outstanding|exercisable)"
)
_SHARE_AMOUNT = re.compile(r"paid|pay|proceeds|cost|value|price|tax|expense|amount|dividend|capital|income|earnings")
_SHARE_TRANSACTION = re.compile(r"purchas|issu|sale|treasury|retire|withh|redem")
_SHARE_COUNT = re.compile(r"number ?of|\bshares (?:outstanding|used)|(?:average|diluted|basic) (?:\w+ ){0,2}shares")
_COUNT = re.compile(r"number ?of|\bno\. of|# of|\b(?:count|headcount)\b|\((?:in )?(?:years|days|months)\)|\bin years")
_POSSIBLE_COUNT = re.compile(
    r"(?:^|total |average |time )(?:employees|associates|staff|stores|customers|subscribers)(?:$| at )"
    r"|\b(?:life|term|ratio)$|square f|\b(?:days|volumes?|tons)\b"
)
_RATIO = re.compile(r"\b(?:ratio|rates?|yield|turnover)$|^ratio of")
_PERCENTAGE = re.compile(
    r"(?<![0-9])%|\bpercent(?:age)?s?\b(?![ -](?:of.completion|point (?:in|de)crease|owned))(?<![0-9] percent)"
    r"|\b(?:tax|interest|discount|growth|coupon) rate$"
)
_DOCUMENT_NOTE = re.compile(rf"(?:\(|amounts |figures |dollars )(?:\S+ ){{0,4}}in (?:{SCALE_WORD})s\b")


def read_cell_unit(cell: TableCell, document: Document) -> Unit:
    """Return the unit of `cell`, which is in a table of `document`."""
    cache, key = document.analysis_cache, (id(cell.table), cell.row_index, cell.column_index)
    if key not in cache:
        cache[key] = replace(_read_unit(cell, document), is_from_table=True)
    return cache[key]


def find_document_scale(document: Document) -> float | None:
    """Return the scale that most unit notes of `document` state: 1 if it has none, and None if they disagree."""
    if "scale" not in (cache := document.analysis_cache):
        cache["scale"] = _find_most_common_scale(document)
    return cache["scale"]


def _find_most_common_scale(document: Document) -> float | None:
    notes = [_find_table_note(table) for table in document.tables]
    notes = list(filter(None, notes)) or [text for text in document.sentences if _DOCUMENT_NOTE.search(text)]
    counts = Counter(parse_unit(note).scale for note in notes)
    scale, count = counts.most_common(1)[0] if counts else (1, 0)
    return scale if count >= MIN_DOCUMENT_SCALE_SHARE * len(notes) else None


def _read_unit(cell: TableCell, document: Document) -> Unit:
    table = cell.table
    *sections, label = table.row_paths[cell.row_index] or ("",)
    names = [label, table.column_paths[cell.column_index], *reversed(sections)]
    if cell.text.endswith("%"):
        return Unit(1, quantity="percentage")
    if cell.text.endswith("bps") or any(re.search(rf"(?:\(|\bin |^){BASIS_POINTS}", name) for name in names):
        return Unit(BASIS_POINT, quantity="percentage")
    descriptions = [_ASIDE.sub("", name).strip(" ,:-") for name in names]
    if _is_percentage(cell, descriptions):
        return Unit(PERCENT, quantity="percentage")
    suffix = re.search(rf"[0-9] ?({SCALE_WORD})", cell.text)
    # Normalization removes the currency sign of a heading such as "$m".
    notes = [*names[:2], normalize_report_text(table.raw_header[cell.column_index]), *names[2:], *table.unit_notes]
    note = suffix[1] if suffix else next((note for note in notes if parse_unit(note).scale), "")
    quantity = _classify_quantity(cell, descriptions)
    currency = _find_cell_currency(cell, notes) if quantity in ("amount", "price") else None
    if suffix or (parse_unit(label).scale and "except" not in label):
        return Unit(SCALES[suffix[1]] if suffix else parse_unit(label).scale, currency, quantity or "amount")
    match quantity:
        case "price" | "ratio":
            return Unit(1, currency, quantity)
        case "shares":
            return Unit(_find_share_scale(cell, note), quantity=quantity)
        case "count":
            is_own_note = note in notes[1:3] and note not in table.header[0]
            return Unit(parse_unit(note).scale if is_own_note else None if "." in cell.text else 1, quantity=quantity)
        case "amount":
            note = note or _find_table_note(table) or ""
            return Unit(parse_unit(note).scale or _infer_scale(cell, document, currency), currency)
    return Unit()


def _is_percentage(cell: TableCell, descriptions: list[str]) -> bool:
    """Return whether `cell` is a percentage without its sign. Reports print % on the first and last rows only."""
    if _has_currency_sign(cell) or not cell.is_number:
        return False
    label, heading, *sections = descriptions
    column = [other for other in _get_nearby_column_cells(cell) if other.is_number]
    row = [other for other in cell.get_row_cells() if other.is_number]
    lines = [(heading, column), (label, row), *((section, row) for section in sections[:1])]
    for description, line in lines:
        # Numbers that are all at most 1 are fractions already, as in a spreadsheet.
        has_percents = any(other.number.magnitude > 1 or other.text.endswith("%") for other in line)
        is_named = _PERCENTAGE.search(description) and not any(map(_has_currency_sign, line))
        if is_named and has_percents and cell.number.magnitude <= (1000 if line is column else 100):
            return True
    if _POSSIBLE_COUNT.search(label) or _COUNT.search(label) or any(map(_has_currency_sign, column)):
        return False
    is_enclosed = column[0].text.endswith("%") and column[-1].text.endswith("%")
    return is_enclosed and all(other.number.magnitude <= 100 for other in column)


def _classify_quantity(cell: TableCell, descriptions: list[str]) -> Quantity | None:
    """Return what `cell` measures, or None if it is unclear whether the scale of amounts applies to it."""
    label, heading, *sections = descriptions
    has_cents = bool(_CENTS.search(cell.text)) and cell.number.magnitude < 10_000
    has_sign = _has_currency_sign(cell)
    for description in (heading, label, *sections):
        if not has_sign and _is_share_count(cell, description):
            return "shares"
        if _PRICE.search(description) or _POSSIBLE_PRICE.search(description):
            if has_cents or (description == heading and _PRICE.search(heading) and cell.number.magnitude < 1000):
                return "price"
        elif not has_sign and _COUNT.search(description):
            return "count"
    is_small_fraction = cell.number.magnitude < 100 and "." in cell.text and not has_sign
    if is_small_fraction and (_RATIO.search(label) or _RATIO.search(heading)):
        return "ratio"
    if has_cents and not _is_mostly_cents(_get_nearby_column_cells(cell)):
        return None
    if cell.number.magnitude < 1000 and _PRICE.search(label):
        return None
    is_count = _POSSIBLE_COUNT.search(label) or _POSSIBLE_COUNT.search(heading)
    return None if not has_sign and (is_count or label in ("basic", "diluted")) else "amount"


def _is_share_count(cell: TableCell, description: str) -> bool:
    """Among amounts, "shares repurchased" labels what they cost."""
    if not _SHARES.search(description):
        return False
    is_transaction = _SHARE_TRANSACTION.search(description) and any(
        map(_has_currency_sign, _get_nearby_column_cells(cell))
    )
    return bool(_SHARE_COUNT.search(description)) or not (is_transaction or _SHARE_AMOUNT.search(description))


def _is_mostly_cents(cells: list[TableCell]) -> bool:
    """A number with two decimals among rounder ones is an amount per share or per item."""
    texts = [cell.text for cell in cells if cell.is_number]
    return 2 * sum(bool(_CENTS.search(text)) for text in texts) > len(texts)


def _find_share_scale(cell: TableCell, note: str) -> float | None:
    """A note such as "dollars in millions" applies to a share count only if that has decimals."""
    is_fractional = "." in cell.text
    scale = parse_share_scale(note) or (parse_unit(note).scale if is_fractional else None)
    if scale:
        return scale if cell.number.magnitude * scale <= MAX_SHARE_COUNT else 1
    has_large_numbers = any(
        other.number.magnitude >= MIN_UNSCALED_NUMBER / 10 for other in _get_nearby_column_cells(cell)
    )
    return 1 if has_large_numbers and not is_fractional else None


def _infer_scale(cell: TableCell, document: Document, currency: str | None) -> float | None:
    """Return the scale of an amount in a table without a unit note."""
    largest = max(other.number.magnitude for other in _get_nearby_column_cells(cell))
    scale, has_cents = find_document_scale(document), _CENTS.search(cell.text)
    if scale is None or scale == 1 or largest * scale > MAX_AMOUNT:
        return 1 if scale and (largest >= MIN_UNSCALED_NUMBER or (has_cents and largest >= 1000)) else None
    return scale if currency and not has_cents else None


def _find_table_note(table: Table) -> str | None:
    return next((note for note in (*table.unit_notes, *table.column_paths) if parse_unit(note).scale), None)


def _find_cell_currency(cell: TableCell, notes: list[str]) -> str | None:
    """Reports print the currency sign on the first row and on totals only."""
    signed_cells = filter(_has_currency_sign, _get_nearby_column_cells(cell))
    nearest = min(
        signed_cells,
        key=lambda other: (other.row_index > cell.row_index, abs(other.row_index - cell.row_index)),
        default=cell,
    )
    signed_text = normalize_report_text(nearest.raw.text)
    texts = [signed_text, *notes] if _has_currency_sign(cell) else [*notes[:3], signed_text, *notes[3:]]
    return next(filter(None, (parse_unit(text).currency for text in texts)), None)


def _get_nearby_column_cells(cell: TableCell) -> list[TableCell]:
    start, end = (
        max(cell.row_index - MAX_ROW_DISTANCE, 0),
        min(cell.row_index + MAX_ROW_DISTANCE + 1, len(cell.table.rows)),
    )
    return [TableCell(cell.table, index, cell.column_index) for index in range(start, end)]


def _has_currency_sign(cell: TableCell) -> bool:
    return bool(_CURRENCY_SIGN.search(cell.raw.text))
