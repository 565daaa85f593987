import pytest

from tests.sources.samples import CODECS, FORMATS, SEPARATOR, documents, parquet, table
from tokenflow import UsageError, sources
from tokenflow.settings import Reading

TEXTS = documents(4000, longest=20)


def test_a_sample_is_even_and_the_same_from_every_format(read, save):
    paths = [save(name, FORMATS[name](TEXTS)) for name in ("a.txt", "a.jsonl", "a.csv")]
    first, *others = (read(path, 50_000, sample=0.25, separator=SEPARATOR) for path in paths)
    assert first.strings == [TEXTS[row] for row in first.rows]
    assert all(other.texts == first.texts for other in others)
    assert first.ledger.skipped == {"not_sampled": len(TEXTS) - len(first.texts)}
    for start in range(0, 4000, 1000):
        assert 200 < sum(start <= row < start + 1000 for row in first.rows) < 300
    smaller = read(paths[1], sample="10%", id_column="id")
    assert set(smaller.texts) < set(first.texts)
    assert smaller.labels == list(map(str, smaller.rows))


@pytest.mark.parametrize("name", ["a.txt", "a.jsonl", "a.parquet", "file.arrow"])
def test_a_sample_by_size(read, save, monkeypatch, name):
    monkeypatch.setattr("tokenflow.sources.estimating._PROBE_BYTES", 20_000)
    texts = [text * 8 for text in TEXTS]
    data = parquet(table(texts), row_group_size=500) if "parquet" in name else FORMATS[name](texts)
    for path in save(name, data), save(f"{name}.zst", CODECS["zst"](data)):
        result = read(path, sample="200kB", separator=SEPARATOR)
        assert result.ledger.text_bytes == pytest.approx(200_000, rel=0.2)
        assert result.corpus.text_bytes() == pytest.approx(200_000, abs=1)
    assert read(path, sample="1GB", separator=SEPARATOR).strings == texts


def test_a_huge_document_is_sampled_by_whole_lines(read, caplog):
    lines = [f"line {i:07}" for i in range(200_000)]
    result = read(sources.Text("\n".join(lines)), sample=0.1)
    kept = result.strings[0].splitlines()
    assert set(kept) <= set(lines)
    assert sum(line < lines[100_000] for line in kept) == pytest.approx(10_000, rel=0.05)
    assert len(kept) == pytest.approx(20_000, rel=0.05)
    assert "passages" in caplog.text


def test_passages_never_cut_a_character(read):
    assert set(read(sources.Text("東" * 400_000), sample=0.5).strings[0]) == {"東"}


def test_an_empty_sample_is_pointed_out(read, caplog):
    assert read(sources.Text("a"), sample=1e-9).texts == []
    assert "larger --sample" in caplog.text


@pytest.mark.parametrize("value", [0, 10, "1.5", "-0.1", "nan", "200%", "half", True])
def test_unclear_samples_are_refused(value):
    with pytest.raises(UsageError, match="such as 500MB"):
        Reading.parse({"sample": value})
