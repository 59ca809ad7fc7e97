"""The limit on the length of a document, which each reader checks as it proceeds."""

from ...errors import InputError
from ..example import MAX_CONTEXT_LENGTH


def check_text_length(character_count: int) -> None:
    if character_count > MAX_CONTEXT_LENGTH:
        raise InputError(f"has more than {MAX_CONTEXT_LENGTH:,} characters, which is the limit.")
