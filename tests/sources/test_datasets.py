"""The `datasets` library's own iteration is the reference."""

import pytest

from tests.sources.samples import FORMATS, documents
from tokenflow import DataError

TEXTS = documents()


@pytest.fixture
def datasets(monkeypatch, tmp_path):
    import datasets

    monkeypatch.setattr(datasets.config, "HF_DATASETS_CACHE", tmp_path / "cache")
    monkeypatch.setattr(datasets.config, "HF_UPDATE_DOWNLOAD_COUNTS", False)
    monkeypatch.setattr("tokenflow.sources.formats.huggingface._SHARD_BYTES", 1000)
    return datasets


@pytest.fixture
def saved(datasets, tmp_path):
    dataset = datasets.Dataset.from_dict({"id": range(len(TEXTS)), "text": TEXTS})
    dataset.save_to_disk(tmp_path / "saved", num_shards=3)
    return tmp_path / "saved"


@pytest.fixture
def streamed(datasets, save):
    paths = [save(f"{i}.parquet", FORMATS["a.parquet"](TEXTS[i::3])) for i in range(3)]
    return datasets.Dataset.from_parquet(list(map(str, paths)), streaming=True)


STEPS = {
    "whole": lambda data: data,
    "filter": lambda data: data.filter(lambda row: row["id"] % 3),
    "shuffle": lambda data: data.shuffle(seed=1),
    "take": lambda data: data.skip(5).take(25),
    "map": lambda data: data.map(lambda row: {"text": row["text"].upper()}),
    "indices": lambda data: data.map(lambda row, i: {"text": f"{i}!"}, with_indices=True),
    "batches": lambda data: data.map(lambda rows: {"text": rows["text"][::-1]}, batched=True),
    "rename": lambda data: data.rename_column("text", "Text").rename_column("Text", "text"),
    "format": lambda data: data.filter(lambda row: row["text"][0] == "1").with_format("numpy"),
}


@pytest.mark.parametrize("step", STEPS)
@pytest.mark.parametrize("kind", ["memory", "disk", "stream"])
def test_steps_are_honoured(read, datasets, saved, streamed, kind, step):
    loaded = datasets.load_from_disk(saved, keep_in_memory=kind == "memory")
    if step == "shuffle":  # a shuffled stream of Parquet sleeps for seconds when it ends
        streamed = loaded.to_iterable_dataset(3)
    dataset = STEPS[step](streamed if kind == "stream" else loaded)
    rows = list(dataset)
    result = read(dataset, id_column="id")
    assert result.strings == [row["text"] for row in rows]
    assert result.labels == [str(row["id"]) for row in rows]


def test_workers_read_the_shards_themselves(read, datasets, saved, streamed):
    selected = datasets.load_from_disk(saved).select(range(59, 0, -2))
    assert read(selected).strings == TEXTS[59:0:-2]
    if datasets.__version__.startswith("4."):  # there, the first read adds to a stream's options
        read(streamed)
    for dataset in selected, streamed:
        files = read(dataset).corpus.files
        assert len(files) > 1 and all(file.shard for file in files)
        assert read(dataset).corpus.files == files


def test_a_changed_file_behind_a_stream_is_noticed(read, streamed, save):
    before = read(streamed).corpus.files
    save("0.parquet", FORMATS["a.parquet"](["changed"]))
    assert read(streamed).corpus.files[0].stamp != before[0].stamp


def test_a_transform_set_on_a_dataset_is_honoured(read, datasets, saved):
    dataset = datasets.load_from_disk(saved)
    dataset.set_transform(lambda rows: {"text": [f"row {id}" for id in rows["id"]]})
    assert read(dataset).strings == [row["text"] for row in dataset]


def test_a_generator_with_columns_that_arrow_cannot_hold(read, datasets):
    def rows():
        yield from ({"text": text, "mixed": [1, "a"]} for text in TEXTS)

    assert read(datasets.IterableDataset.from_generator(rows)).strings == TEXTS


def test_every_split_of_a_dict(read, datasets, saved, tmp_path):
    splits = datasets.load_from_disk(saved).train_test_split(10, shuffle=False)
    assert read(splits).strings == TEXTS
    splits.save_to_disk(tmp_path / "splits")
    assert read(tmp_path / "splits").strings == TEXTS[50:] + TEXTS[:50]


def test_a_saved_folder_is_its_shards_and_not_its_caches(read, datasets, saved):
    STEPS["map"](datasets.load_from_disk(saved))
    assert list(saved.glob("cache-*.arrow"))
    assert read(saved).strings == TEXTS
    (saved / "data-00001-of-00003.arrow").unlink()
    with pytest.raises(DataError, match=r"data-00001-of-00003\.arrow, which is missing"):
        read(saved)


def test_a_wrong_column_is_refused_at_once(read, streamed):
    with pytest.raises(DataError, match="it has 'id', 'text'"):
        read(streamed, text_column="body")
