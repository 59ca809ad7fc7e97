"""Reduce questions and table labels to common terms, so that "capex" matches "purchases of property and equipment"."""

import re
from collections.abc import Iterator

from ....utils.caching import cache_short_texts

INCOME_STATEMENT, BALANCE_SHEET, CASH_FLOW_STATEMENT = "stmti", "stmtb", "stmtc"
STATEMENT_TERMS = frozenset({INCOME_STATEMENT, BALANCE_SHEET, CASH_FLOW_STATEMENT})
"""The terms of the primary statements. No word has such a stem."""

_PROPERTY = r"property(?:,? plant,?)?,? and (?:equipment|plant)"
_LOSS = r"(?: ?/? ?\((?:loss|deficit)(?:es)?\)| ?/ ?loss)?"
_PROFIT = rf"(?:\(loss\) ?/? ?)?(?:income|earnings|profits?|loss){_LOSS}(?: \((?:income|earnings)\))?"
_REVENUE = r"(?:net )?(?:sales|revenues?)"
_CASH_FROM = r"(?:net )?cash(?: flows?)?[ /()]*(?:(?:provided|generated|used|from|by|in|for|of|required)[ /()]+)+"
_SHARES = r"(?:common |ordinary |treasury |capital |own )?(?:stock|shares?)"

SYNONYMS: dict[str, str] = {
    # Statements. A title gets the same term as a question that names it.
    CASH_FLOW_STATEMENT: r"statements? of (?:consolidated )?cash flows?|cash flows? statements?",
    BALANCE_SHEET: r"balance sheets?|statements? of (?:consolidated )?financial (?:position|condition)",
    INCOME_STATEMENT: (
        r"statements? of (?:consolidated )?(?:operations|income|earnings|profit or loss)|income statements?|p&l"
    ),
    # Cash flows.
    "free cash flow": r"fcf",
    "operating cash flow": (
        rf"{_CASH_FROM}(?:continuing )?operat(?:ing activities|ions)|total operating activities|ocf|cfo"
    ),
    "investing cash flow": rf"{_CASH_FROM}investing(?: activities)?|total investing activities",
    "financing cash flow": rf"{_CASH_FROM}financing(?: activities)?|total financing activities",
    "capex": (
        r"capital (?:expenditures?|spending|additions)"
        r"|(?:purchases? of|(?:payments?|expenditures?) for(?: acquisition of)?"
        rf"|(?:net )?additions (?:to|of)|acquisitions? of|investments? in|capital expenditures for) (?:{_PROPERTY}|pp&e"
        rf"|property|fixed assets|premises and equipment)|{_PROPERTY} (?:purchased|additions|purchases)"
    ),
    "repurchase": (
        rf"(?:re)?purchases? (?:of|for) {_SHARES}|{_SHARES} repurchase[sd]?"
        r"|treasury (?:stock|shares?) purchase[sd]?"
        rf"|(?:{_SHARES} )?buy-?backs?|(?:buy|buying|bought) back(?: {_SHARES})?|repurchasing {_SHARES}"
    ),
    "acquisition": r"businesse?s? acquired|business combinations?|acquisitions? of businesse?s?|m&a",
    # Earnings.
    "nol": r"nols|(?:net )?operating loss(?:es)?(?= carry)|net operating loss(?:es)?",
    "eps": rf"(?:net )?{_PROFIT}(?: attributable to [^,]{{1,50}}?)? per (?:(?:common|ordinary) )?share",
    "eps data": r"per (?:common )?share (?:data|amounts|information)",
    "diluted eps": rf"(?:net )?{_PROFIT} per diluted (?:common )?share",
    "pretax income": (
        rf"{_PROFIT}(?: from continuing operations)? before[a-z ()/]{{0,50}}? tax(?:es|ation)?(?: expense| provision)?"
        rf"|pre-?tax {_PROFIT}|ebt"
    ),
    "pretax": r"pre-tax",
    "operating income": rf"operating {_PROFIT}|{_PROFIT} from operations|ebit",
    "netincome": rf"net {_PROFIT}|bottom line",
    "gross profit": r"gross margins?(?= dollars)",
    "cogs expense revenue": (
        r"cogs|"
        rf"costs? of (?:{_REVENUE}|(?:goods|products|merchandise)(?: and services)? sold|goods|products and services)"
    ),
    "tax provision": (
        r"(?:\(?benefit(?: from)?\)? ?/? ?)?\(?(?:provision|expense)(?: for)?\)?"
        r"(?: ?/? ?\(benefit(?: from)?\))?(?: for)?"
        r" (?:income )?tax(?:es)?|(?:income )?tax(?:es)? (?:expense|provision)|provision for taxes"
    ),
    "tax": r"income tax(?:es)?|taxes",
    "revenue": rf"{_REVENUE}(?! and marketing| & marketing)|turnover(?= (?:in|for)\b)|top[- ]line",
    "selling general administrative": r"sg&a|sga",
    "general administrative": r"g&a",
    "selling marketing": r"s&m|sales (?:and|&) marketing",
    "research development": r"r&d",
    "depreciation amortization": r"d&a",
    "sbc": r"(?:stock|share|equity)(?:[- ]based)? comp(?:ensation)?",
    "operating expenses": r"opex|operating costs",
    "comparable revenue": r"comps|(?:same[- ]store|comp|like-for-like) sales",
    "adjusted": r"non-gaap",
    "dividend": r"cash dividends?",
    "dividend per share": r"dps",
    # The balance sheet.
    "ppe": rf"{_PROPERTY}|pp&e|fixed assets",
    "receivable": r"(?:trade )?accounts receivables?|trade receivables?|a/r",
    "accounts payable": r"trade (?:accounts )?payables?|payables|a/p",
    "inventory": r"(?:merchandise )?inventories",
    "cash": r"cash (?:and|&) (?:cash )?equivalents",
    "equity": rf"(?:share|stock)(?:holders?|owners?)'?s? (?:\(deficit\) )?equity{_LOSS}|book value(?! per)",
    "noncurrent": r"non-current|long[- ]term",
    "current": r"short[- ]term",
    "debt": r"borrowings?|notes payable",
    "deferred revenue": r"unearned revenues?",
    "additional paid capital": r"apic|capital in excess of par(?: value)?",
    "accumulated other comprehensive": r"aoci",
    "right use": r"rou",
    "available sale": r"afs",
    "restricted stock unit": r"rsus?",
    "noncontrolling": r"non-controlling|minority(?= interest)",
    "shares": r"share count|number of shares",
    "employees": r"headcount|workforce|associates|staff",
    # Everything else.
    "usa": r"u\.s\b\.?(?:a\b\.?)?|united states|the us|us(?= (?:segment|revenue|sales|market))",
    "expense": r"costs?|charges",
    "program": r"authori[sz]ations?",
    "remaining": r"left|remain(?:s|ed)?|unused|may yet",
    "shareholder": r"(?:share|stock)(?:holder|owner)s?'?",
    "foreign": r"overseas|abroad",
    "constant currency": r"fx[- ]neutral|currency[- ]neutral|(?:ex|excluding)[- ](?:fx|foreign exchange)",
    "foreign exchange": r"fx",
    "outlook": (
        r"guidance|guided?|forecast(?:s|ing|ed)?"
        r"|expect(?:s|ing|ed)(?! (?:term|life|volatility|return|dividend|credit))"
    ),
    "issue": r"issuances?",
    "beginning": r"opening",
    "paid": r"pay|payments?",
    "prior": r"previous",
    "matured": r"maturing|maturit(?:y|ies)|mature",
    "number": r"count|no\.(?= of)",
    "total": r"totals|global|worldwide|company-?wide",
}
"""For each standard term, a pattern of its synonyms. Of two that match at one position, the first applies."""

STEM_LENGTH = 7

_STOP_WORDS = """
    an and are as at be been between billion billions by can did do does during for from had has have how in is it
    its many million millions much of on or our percent percentage that the their this thousand thousands to was we
    were what which will with would
"""
_OPTIONAL_WORDS = """
    total net consolidated gaap expense amount loss income balance value common cash note company segment paid
    provision rate reported outstanding weighted end period year less number stock group shareholder data proceeds
    plus including table
"""
_FILLER_WORDS = """
    about absolute according achieve achieved added after all alone any approximately back big book booked books
    bring brought calculate came carried carry charged come comes compare compared compute contribute contributed
    decimal decimals dollar dollars earn estimate estimated exactly exceed exceeded exceeds express expressed far
    fast figure fiscal fraction generate generated get give go got held hold incur incurred into just large latest
    line made make me minus most only out over overall please portion posted proportion put recent recognize
    recognized record recorded report reported reports represent represented represents roughly show shown shows
    since size spend spending spent sum tell terms than there these they through times together units usd using
    versus vs went whole within
"""

_STOP_WORD_SET = frozenset(_STOP_WORDS.split())
_TOKEN = re.compile(r"[a-z]{1,3}-[0-9]\w*|[0-9]+(?:\.[0-9]+)?[a-z]*|[^\W\d_]{2,}")
_SUFFIX = re.compile(r"(?<=\w{3})(?:ies|y|(?<=ss)es|(?<!s)s|e|es|ed|ing|ings)$")
_FILLER = re.compile(
    r"\bto (?:one|two|the nearest) [a-z]+(?: places?)?(?=\W*$)|\$ ?(?:[kmb]|bn|mm)\b|'s\b"
    rf"|\b(?:combined(?! ratio)|per(?= the)|share of|financial statements|{'|'.join(_FILLER_WORDS.split())})\b"
)
# An empty group at the end identifies each pattern. A group around it would make the search twice as slow.
_SYNONYM_GROUPS = "|".join(f"(?:{pattern})(?P<term{index}>)" for index, pattern in enumerate(SYNONYMS.values()))
_SYNONYM = re.compile(rf"(?<![a-z&])(?:{_SYNONYM_GROUPS})(?![a-z&])")
_STANDARD_TERMS = {f"term{index}": term for index, term in enumerate(SYNONYMS)}


def _extract_terms(text: str) -> frozenset[str]:
    words = (word for word in _TOKEN.findall(text) if word not in _STOP_WORD_SET)
    return frozenset(_SUFFIX.sub("", word)[:STEM_LENGTH] if word.isalpha() else word for word in words)


OPTIONAL_TERMS = _extract_terms(_OPTIONAL_WORDS)
"""These often appear on one side only, without a change of meaning."""


def replace_synonyms(text: str) -> str:
    """Replace each synonym in normalized `text` with its standard term."""
    return _SYNONYM.sub(lambda match: _STANDARD_TERMS[match.lastgroup or ""], text)


@cache_short_texts(max_count=16_384)
def extract_standard_terms(text: str) -> frozenset[str]:
    """Return the terms of normalized `text`, with synonyms replaced."""
    return _extract_terms(replace_synonyms(text))


def iter_initials(text: str) -> Iterator[tuple[str, str]]:
    """Yield the initials of each run of two to five words in normalized `text`, and that phrase.

    They are yielded with and without those of stop words.
    """
    words = list(re.finditer("[a-z]+", text))
    for start, first in enumerate(words):
        for end in range(start + 2, min(start + 5, len(words)) + 1):
            if _STOP_WORD_SET.isdisjoint([first[0], words[end - 1][0]]):
                phrase = text[first.start() : words[end - 1].end()]
                yield "".join(word[0][0] for word in words[start:end]), phrase
                yield "".join(word[0][0] for word in words[start:end] if word[0] not in _STOP_WORD_SET), phrase


def remove_filler_words(question: str) -> str:
    """Remove the words of a normalized `question` that say nothing about which amount it asks for."""
    return _FILLER.sub(" ", question)
