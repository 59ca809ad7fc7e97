import pytest

from slmnet.utils.files import write_atomic


@pytest.mark.parametrize("content", ["café", "café".encode(), ["ca", "fé"]])
def test_write_creates_parents_and_leaves_no_temporary_file(tmp_path, content):
    path = tmp_path / "parent" / "file"
    write_atomic(path, content)
    assert path.read_bytes() == "café".encode()
    assert list(path.parent.iterdir()) == [path]


def test_failed_write_leaves_the_file_unchanged(tmp_path):
    def iter_chunks():
        yield "n"
        raise OSError("No space left on device")

    write_atomic(tmp_path / "file", "old")
    with pytest.raises(OSError, match="No space"):
        write_atomic(tmp_path / "file", iter_chunks())
    assert (tmp_path / "file").read_text() == "old"
