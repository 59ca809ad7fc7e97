import gzip
import json
import os
import tracemalloc
from threading import Thread

import pytest
from helpers.table_files import write_csv
from hypothesis import example, given
from hypothesis import strategies as st

from slmnet.data.example import Query
from slmnet.data.records import read_input_records
from slmnet.errors import InputError
from slmnet.utils import text_decoding


def write_and_read(path, content):
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return list(read_input_records(path))


def list_queries(records):
    return [record.query for record in records]


@pytest.mark.parametrize(
    ("filename", "content"),
    [
        ("a.csv", 'input,context\n"add(1, 2)","a\nb"\n007,\n'),
        ("a.CSV", '\ufeffInput;CONTEXT;note\r\nadd(1, 2);"a\nb";x\r\n\r\n;;\r\n007\r\n'),
        ("a.csv", 'Questions of May,,\n\ncontext, Question,\n"a\nb", "add(1, 2)",\n,007,'),
        ("a.tsv", 'input\tcontext\nadd(1, 2)\t"a\nb"\n007\t\n'),
        ("a.tsv", 'context\tinput\n"a\nb"\tadd(1, 2)\n\t007\n'),
        ("a.jsonl", '{"input": "add(1, 2)", "context": "a\\nb"}\n\n{"Input": "007", "context": null}'),
    ],
)
def test_dialects_yield_the_same_queries(tmp_path, filename, content):
    assert list_queries(write_and_read(tmp_path / filename, content)) == [Query("add(1, 2)", "a\nb"), Query("007")]


@pytest.mark.parametrize(
    ("filename", "content", "message"),
    [
        ("a.jsonl", '{"input": "a"}\n{"input": \n{"input": "b"}', "not a JSON object"),
        ("a.jsonl", '{"input": "a"}\n["x"]\n{"input": "b"}', "not a JSON object"),
        ("a.jsonl", '{"input": "a"}\n{"input": 5}\n{"input": "b"}', "must be text"),
        ("a.jsonl", '{"input": "a"}\n{"input": " "}\n{"input": "b"}', "empty"),
        ("a.jsonl", '{"input": "a"}\n{"input": "\\ud800"}\n{"input": "b"}', "not valid Unicode"),
        pytest.param("a.txt", "a\n" + "x" * 100_001 + "\nb", "the limit is 100,000", id="too long"),
        ("a.csv", "input\nadd(1, 2)\na\nb", "more cells than the header"),
        ("a.csv", 'input\n"never closed\na\nb', "not valid CSV"),
    ],
)
def test_malformed_row_is_reported_by_line_without_affecting_other_rows(tmp_path, filename, content, message):
    records = write_and_read(tmp_path / filename, content)
    assert [record.query.input for record in records if record.query] == ["a", "b"]
    (malformed,) = (record for record in records if record.error)
    assert malformed.line == 2
    assert message in malformed.error


@pytest.mark.parametrize(
    ("filename", "content", "message"),
    [
        ("a.csv", "text,label\nx,y", "`input` column"),
        ("a.csv", b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR", "not text"),
        ("a.pdf", "", "must end in"),
    ],
)
def test_unreadable_file_raises_input_error(tmp_path, filename, content, message):
    with pytest.raises(InputError, match=message):
        write_and_read(tmp_path / filename, content)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize(
    ("filename", "text"),
    [
        ("a.csv", "input\r\nCafé €5\r\n"),
        ("a.txt", "Café €5\r"),
        ("a.jsonl", '{"input": "Café €5"}\r\n'),
        ("a.json", '[{"input": "Café €5"}]'),
    ],
)
def test_text_formats_are_decoded_from_windows_encodings(tmp_path, filename, text, encoding):
    assert list_queries(write_and_read(tmp_path / filename, text.encode(encoding))) == [Query("Café €5")]


@pytest.mark.parametrize(("filename", "encoding"), [("a.csv", "utf-8"), ("a.tsv.gz", "utf-16"), ("a.txt", "cp1252")])
def test_text_table_is_not_held_in_memory(tmp_path, monkeypatch, filename, encoding):
    monkeypatch.setattr(text_decoding, "BLOCK_BYTES", 2**14)
    content = ("input\n" + f"{'Café au lait ' * 500}\n" * 600).encode(encoding)
    (path := tmp_path / filename).write_bytes(gzip.compress(content, 1) if filename.endswith(".gz") else content)
    tracemalloc.start()
    try:
        assert sum(bool(record.query) for record in read_input_records(path)) >= 600
        assert tracemalloc.get_traced_memory()[1] < len(content) / 4
    finally:
        tracemalloc.stop()


def test_invalid_last_block_is_reported_before_the_first_row(tmp_path, monkeypatch):
    monkeypatch.setattr(text_decoding, "BLOCK_BYTES", 8)
    (path := tmp_path / "a.csv").write_bytes(b"input\n" + b"text\n" * 10 + b"\0")
    with pytest.raises(InputError, match="NUL characters"):
        next(read_input_records(path))


def test_named_pipe_is_read(tmp_path):
    os.mkfifo(path := tmp_path / "a.csv")
    Thread(target=path.write_text, args=["input\ntext\n"], daemon=True).start()
    assert list_queries(read_input_records(path)) == [Query("text")]


def test_only_cr_and_lf_end_a_line(tmp_path):
    records = write_and_read(tmp_path / "a.txt", "a\fb\u2028c\rd\r\ne\nf")
    assert [record.query.input for record in records] == ["a\fb\u2028c", "d", "e", "f"]


@pytest.mark.parametrize("delimiter", ",;\t")
@pytest.mark.parametrize("rows_between", [0, 3])
def test_two_stray_quotes_do_not_join_rows(tmp_path, delimiter, rows_between):
    inputs = ["first", '"Urgent: late', *["between"] * rows_between, 'a shelf of 24"']
    content = f"input{delimiter}id\n" + "".join(f"{text}{delimiter}x\n" for text in inputs)
    records = write_and_read(tmp_path / "a.csv", content)
    assert [record.line for record in records if record.error] == [3]
    assert f"closed on line {4 + rows_between}" in records[1].error
    assert [record.query.input for record in records if record.query] == [inputs[0], *inputs[2:]]


@pytest.mark.parametrize("text", ["Hi,\nIt broke, again\nThanks,\nBob", "It cost 1,200\nThanks", "a,b\n1,2\n3,4"])
def test_multiline_cell_with_commas_is_one_cell(tmp_path, text):
    assert list_queries(write_and_read(tmp_path / "a.csv", f'input,id\n"{text}",x\n')) == [Query(text)]


CELLS = st.text('ab,;\t"\n é', max_size=8).map(lambda text: f"x{text}x")


@example([("x\t;\nx", "xx")], "\t")
@given(st.lists(st.tuples(CELLS, CELLS), max_size=5), st.sampled_from(",;\t"))
def test_csv_and_jsonl_round_trip(tmp_path_factory, rows, delimiter):
    directory, expected = tmp_path_factory.getbasetemp(), [Query(*row) for row in rows]
    csv_path = write_csv(directory / "round_trip.csv", [("input", "context"), *rows], delimiter)
    records = list(read_input_records(csv_path))
    if error := next((record.error for record in records if record.error), None):
        # A multiline cell that contains the delimiter can be identical to rows between two stray quotes.
        assert any({delimiter, "\n"} <= set(cell) for row in rows for cell in row)
        assert "A double quote here is closed" in error
    else:
        assert list_queries(records) == expected
    jsonl = "".join(json.dumps({"input": text, "context": context}) + "\n" for text, context in rows)
    assert list_queries(write_and_read(directory / "round_trip.jsonl", jsonl)) == expected
