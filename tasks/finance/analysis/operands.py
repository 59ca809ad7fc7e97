"""Resolve the operands of a formula to the cells and sentences that they come from."""

import re
from dataclasses import dataclass

from ....utils.formula import Node, Number, Reference, walk_formula
from ...base import Operand
from ..formulas import find_nodes, is_constant
from ..parsing.normalization import find_occurrences
from ..tagged_context import TableCell, TaggedContext

CONSTANT_SOURCE = "a constant"
QUESTION_SOURCE = "the question"

_MONETARY_NUMERAL = re.compile(r"[$€£]-?((?:\.?[0-9])+)|(?<![0-9.])((?:\.?[0-9])++) [mb]illion")


@dataclass(frozen=True)
class Mention:
    """The occurrences of one number in a normalized sentence."""

    number: Number
    sentence: str

    @property
    def matches(self) -> list[re.Match[str]]:
        return find_occurrences(self.sentence, self.number)


Origin = TableCell | Mention
Origins = dict[Node, list[Origin]]
"""For each operand that comes from the document, its origin, or one for each cell if it is a whole row."""


def trace_operands(formula: Node, question: str, evidence: TaggedContext) -> tuple[Operand, ...]:
    """Return the distinct operands of `formula`. The source of a number that the prompt lacks is None."""
    operands = []
    for node in walk_formula(formula):
        if isinstance(node, Reference):
            cells = (evidence.cells[reference] for reference in evidence.expand_reference(node))
            operands += [Operand(cell.number.text, cell.source) for cell in cells]
        elif isinstance(node, Number):
            operands.append(Operand(node.text, _find_literal_source(node, question, evidence)))
    return tuple(dict.fromkeys(operands))


def has_all_sources(formula: Node, question: str, evidence: TaggedContext) -> bool:
    """Return whether each operand of `formula` has a source. Training on other formulas would teach guessing."""
    return all(operand.source for operand in trace_operands(formula, question, evidence))


def is_grounded(formula: Node, operands: tuple[Operand, ...], evidence: TaggedContext) -> bool:
    """Return whether `formula` uses any number from the document."""
    return bool(find_nodes(formula, Reference)) or any(
        operand.source != CONSTANT_SOURCE and evidence.find_passage(Number(operand.number)) for operand in operands
    )


def find_origins(formula: Node, question: str, evidence: TaggedContext) -> Origins:
    """Resolve the operands of `formula` in the whole document, of which `evidence` is an excerpt."""
    origins: Origins = {}
    for node in walk_formula(formula):
        if isinstance(node, Reference):
            origins[node] = [evidence.get_table_cell(reference) for reference in evidence.expand_reference(node)]
        elif isinstance(node, Number) and (origin := _find_literal_origin(node, question, evidence)):
            origins[node] = [origin]
    return origins


def _find_literal_source(number: Number, question: str, evidence: TaggedContext) -> str | None:
    passage = evidence.find_passage(number)
    if passage in evidence.excerpt.sentences and _is_monetary(number, passage):
        return passage
    if is_constant(number):
        return CONSTANT_SOURCE
    return QUESTION_SOURCE if find_occurrences(question, number) else passage


def _find_literal_origin(number: Number, question: str, evidence: TaggedContext) -> Origin | None:
    """Return None for a constant, a number from the question, or one that several cells have."""
    sentences = [sentence for sentence in evidence.excerpt.sentences if find_occurrences(sentence, number)]
    sentences = [sentence for sentence in sentences if _is_monetary(number, sentence)] or sentences
    has_other_source = is_constant(number) or find_occurrences(question, number)
    if sentences and (_is_monetary(number, sentences[0]) or not has_other_source):
        return Mention(number, " ".join(sentences))
    references = [reference for reference, cell in evidence.cells.items() if cell.number.magnitude == number.magnitude]
    return evidence.get_table_cell(references[0]) if len(references) == 1 and not has_other_source else None


def _is_monetary(number: Number, sentence: str) -> bool:
    """Return whether `sentence` has `number` after a currency sign, or before "million" or "billion"."""
    digits = number.text.strip("-%")
    zeros = "0*" if "." in digits else r"(?:\.0+)?"
    numerals = ("".join(groups) for groups in _MONETARY_NUMERAL.findall(sentence))
    return any(numeral.startswith(digits) and re.fullmatch(zeros, numeral[len(digits) :]) for numeral in numerals)
