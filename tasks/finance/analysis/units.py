"""The unit of a number, and the notation in which a report or a question states one."""

import re
from dataclasses import dataclass, field
from typing import Literal

from ....utils.caching import cache_short_texts

Quantity = Literal["amount", "shares", "count", "price", "ratio", "percentage", "constant"]
"""What a number measures. A `price` is an amount per share. A number that fits no other value is an `amount`."""

PERCENT = 0.01
BASIS_POINT = 0.0001
SCALE_NAMES = {1e3: "thousand", 1e6: "million", 1e9: "billion", 1e12: "trillion"}
SCALES = {name: scale for scale, name in SCALE_NAMES.items()} | {
    **dict.fromkeys(["k", "000"], 1e3),
    **dict.fromkeys(["m", "mm", "mn", "mio"], 1e6),
    **dict.fromkeys(["b", "bn"], 1e9),
    "tn": 1e12,
}
SCALE_WORD = "thousand|million|billion|trillion"
SCALE_ABBREVIATION = "k|mm|mn|mio|m|bn|b|tn"
CURRENCY = r"\b(?:c|a|hk|s|r|nz)\$|[$€£¥₹]|\b(?:usd|eur|gbp|chf|jpy|cad|aud|cny|rmb|inr|sek|nok|dkk)|dollars|euros?\b"
BASIS_POINTS = r"(?:basis points?|bps?)\b"

_CURRENCY_SYMBOLS = {"usd": "$", "dollars": "$", "eur": "€", "euro": "€", "euros": "€", "gbp": "£"}
_CURRENCY_TOKEN = re.compile(rf"(?:{CURRENCY})(?:(?<![a-z])|(?![a-z]))")
_STATED_SCALE = re.compile(
    rf"(?:\bin ?|\(|^|, |\bhow many |(?:{CURRENCY}) ?)({SCALE_WORD})s?\b"
    rf"|(?<!tens of )(?<!hundreds of )\b({SCALE_WORD})s\b"
    rf"|(?:{CURRENCY}) ?'?({SCALE_ABBREVIATION}|000)s?\b|(?:\(|\bin )'?(000)'?s?\b"
)
_SHARE_COUNT = r"(?<!per )(?<!per-)(?<!per common )\b(?:shares?|units|options)\b(?! (?:prices?|values?))"
_SHARE_SCALE = re.compile(
    rf"{_SHARE_COUNT}(?: (?:data|amounts|counts?|outstanding))?,?(?: which)?(?: are)?(?: \w+ed)? \(?in ({SCALE_WORD})s"
    rf"|({SCALE_WORD})s of shares"
)
_REQUESTED_BASIS_POINTS = re.compile(rf"(?:\(|\b(?:in|how many|number of|as|is the|was the) ){BASIS_POINTS}")
# "The change in dollars" contrasts an amount with a percentage, and names no scale.
_REQUESTED_UNITS = re.compile(
    r"(?<!change )(?<!variance )\bin (?:whole |actual |full |exact )?(?:us |u\.s\. )?(?:dollars|euros|pounds)\b"
)


@dataclass(frozen=True)
class Unit:
    """The unit of a number. `scale` or `currency` is None if the document does not state it."""

    scale: float | None = None
    """The factor that converts the number to single units, or a percentage to a fraction."""
    currency: str | None = None
    quantity: Quantity = "amount"
    is_from_table: bool = field(default=False, compare=False)

    @property
    def is_dimensionless(self) -> bool:
        return self.quantity in ("ratio", "percentage", "constant")

    @property
    def scale_name(self) -> str | None:
        if self.is_dimensionless:
            return {PERCENT: "%", BASIS_POINT: "basis points"}.get(self.scale or 1)
        return SCALE_NAMES.get(self.scale or 1)

    def __str__(self) -> str:
        """Return the currency and the scale, such as "$ million", or an empty string."""
        return " ".join(filter(None, [self.currency, self.scale_name]))


@cache_short_texts(max_count=4096)
def parse_unit(text: str) -> Unit:
    """Return the unit of amounts that normalized `text` states, such as "(in millions of euros)".

    A clause on share counts is ignored, unless it is the only one. Two other scales state none.
    """
    text = re.split(r"\bexcept\b", text)[0]
    scales = _find_scales(_SHARE_SCALE.sub("", text)) or _find_scales(text)
    return Unit(scales.pop() if len(scales) == 1 else None, find_currency(text))


def parse_share_scale(note: str) -> float | None:
    """Return the scale of share counts under the unit `note`, or None if the note is about amounts only."""
    if match := _SHARE_SCALE.search(note):
        return SCALES[match[1] or match[2]]
    statement, _, exceptions = note.partition("except")
    if re.search(_SHARE_COUNT, exceptions.partition(")")[0]):
        return 1
    return None if find_currency(statement) and not re.search(_SHARE_COUNT, statement) else parse_unit(note).scale


def parse_requested_scale(question: str) -> float | None:
    """Return the scale in which the normalized `question` asks for the answer, or None if it names none."""
    if _REQUESTED_BASIS_POINTS.search(question):
        return BASIS_POINT
    scales = [SCALES[next(filter(None, groups))] for groups in _STATED_SCALE.findall(question)]
    return scales[-1] if scales else 1 if _REQUESTED_UNITS.search(question) else None


def find_currency(text: str) -> str | None:
    """Return the currency that normalized `text` names, or None unless it names exactly one."""
    currencies = {_CURRENCY_SYMBOLS.get(name, name.upper()) for name in _CURRENCY_TOKEN.findall(text)}
    return currencies.pop() if len(currencies) == 1 else None


def _find_scales(text: str) -> set[float]:
    return {SCALES[next(filter(None, groups))] for groups in _STATED_SCALE.findall(text)}
