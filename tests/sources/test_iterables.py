import pytest

from tokenflow import UsageError


def test_a_list_of_rows_holds_documents_and_a_list_of_counts_does_not(read):
    assert read([{"text": "a", "n": 1}, {"text": "b", "n": 2}]).strings == ["a", "b"]
    assert read([{"text": 1}, {"b": 2}]).corpus.counts == [{"text": 1}, {"b": 2}]


def test_a_set_is_refused(read):
    with pytest.raises(UsageError, match="no order"):
        read({"a", "b"})


def test_names_of_files_do_not_become_text_silently(read, tmp_path, caplog):
    (tmp_path / "a.txt").write_text("a")
    read(iter(["a\0" * 9000]))
    assert not caplog.text
    read(map(str, tmp_path.glob("*.txt")))
    assert "make it a list" in caplog.text
