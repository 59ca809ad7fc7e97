import gzip

import pytest

from slmnet.errors import InputError
from slmnet.utils import text_decoding
from slmnet.utils.text_decoding import decode_text

WESTERN_TEXTS = ["", "é", "input,output\r\nCafé crème,€5\r\n", "Revenue – net,£470", "a,b\n—,—\n", "ÉTÉ À PARIS"]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_short_texts_round_trip(encoding):
    assert [decode_text(text.encode(encoding)) for text in WESTERN_TEXTS] == WESTERN_TEXTS


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le", "utf-16-be"])
def test_the_bom_is_removed(encoding):
    assert decode_text("\ufeff日本語 😀".encode(encoding)) == "日本語 😀"


@pytest.mark.parametrize(
    "data",
    [b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR", bytes(50), gzip.compress(b"text", mtime=0), "Где посылка".encode("cp1251")],
)
def test_binary_data_and_other_code_pages_raise_input_error(data):
    with pytest.raises(InputError, match="Save it as UTF-8"):
        decode_text(data)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_every_block_determines_the_encoding(monkeypatch, encoding):
    monkeypatch.setattr(text_decoding, "BLOCK_BYTES", 25)  # In UTF-8 and UTF-16, a character spans two blocks.
    text = "an ASCII prefix. " * 4 + "Un café crème, 5 € " * 4
    assert decode_text(text.encode(encoding)) == text


def test_another_code_page_after_an_ascii_block_raises_input_error(monkeypatch):
    monkeypatch.setattr(text_decoding, "BLOCK_BYTES", 32)
    with pytest.raises(InputError, match="Save it as UTF-8"):
        decode_text(b"ascii.. " * 8 + "Где посылка".encode("cp1251"))
