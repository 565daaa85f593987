import json
import random
import socket
import uuid
from importlib import import_module

import apache_beam as beam
import pytest

import tokenflow
from tests.conftest import unavailable
from tokenflow import storage
from tokenflow.pipelines.runners import running_job
from tokenflow.transforms.deal import Deal, Gather
from tokenflow.transforms.job import step


@pytest.fixture(scope="session")
def documents():
    """Distinct documents of made-up words, with a few that are common and many that are rare."""
    chance = random.Random(5)
    words = ["".join(chance.choices("etaoinshré語", k=chance.randint(1, 8))) for _ in range(4000)]
    weights = [1 / rank for rank in range(1, len(words) + 1)]
    return [
        f"{number}: {' '.join(chance.choices(words, weights, k=chance.randint(5, 120)))}.\n"
        for number in range(1200)
    ]


@pytest.fixture(scope="session")
def corpus(documents, tmp_path_factory):
    folder = tmp_path_factory.mktemp("corpus")
    for number in range(6):
        own = documents[number * 200 : (number + 1) * 200]
        lines = [json.dumps({"text": text}) + "\n" for text in [*own, ""]]
        (folder / f"part-{number}.jsonl").write_text("".join(lines))
    return folder


def each(running, function, tasks):
    """`function(task, job)` for every task, through a real pipeline; in the order of the tasks."""

    def graph(pipeline):
        dealt = pipeline | beam.Impulse() | Deal(lambda _, job: enumerate(tasks), runner.job)
        done = dealt | step(lambda task, job: (task[0], function(task[1], job)), runner.job)
        return done | Gather(runner.job)

    with running_job(running, None) as runner:
        return [result for _, result in sorted(runner.run(graph, "Working", 0))]


def need(*modules):
    for module in modules:
        try:
            import_module(module)
        except ImportError:
            unavailable(f"needs {module}: see `make test-cloud`")


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


@pytest.fixture(scope="session")
def s3(tmp_path_factory):
    """A bucket on moto."""
    need("s3fs", "moto.server")
    import boto3
    from moto.server import ThreadedMotoServer

    port, nothing = free_port(), tmp_path_factory.mktemp("aws") / "nothing"
    server = ThreadedMotoServer("127.0.0.1", port, verbose=False)
    server.start()
    with pytest.MonkeyPatch.context() as patch:
        for name, value in {
            "ENDPOINT_URL": f"http://127.0.0.1:{port}",
            "ACCESS_KEY_ID": "test",
            "SECRET_ACCESS_KEY": "test",
            "DEFAULT_REGION": "us-east-1",
            "CONFIG_FILE": nothing,
            "SHARED_CREDENTIALS_FILE": nothing,
        }.items():
            patch.setenv(f"AWS_{name}", str(value))
        boto3.client("s3").create_bucket(Bucket="bucket")
        yield "s3://bucket"
    server.stop()


@pytest.fixture(scope="session")
def gs():
    """A bucket on gcp-storage-emulator, whose listings are cut into pages as Google's are."""
    port = free_port()
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("STORAGE_EMULATOR_HOST", f"http://127.0.0.1:{port}")
        patch.setenv("GCSFS_NO_TELEMETRY", "1")
        need("gcsfs", "gcp_storage_emulator.server")
        from gcp_storage_emulator import server
        from gcp_storage_emulator.handlers import objects

        def list_a_page(request, response, *args, **kwargs):
            objects.ls(request, response, *args, **kwargs)
            if response.status == 200:
                listing = json.loads(response._content)
                start = int(request.query.get("pageToken", [0])[0])
                if len(listing["items"]) > start + 100:
                    listing["nextPageToken"] = str(start + 100)
                listing["items"] = listing["items"][start : start + 100]
                response.json(listing | ({"prefixes": []} if start else {}))

        for _, methods in server.HANDLERS:
            if methods.get("GET") is objects.ls:
                patch.setitem(methods, "GET", list_a_page)
        with server.create_server("127.0.0.1", port, in_memory=True, default_bucket="bucket"):
            yield "gs://bucket"


@pytest.fixture(params=["s3", "gs"])
def bucket(request):
    """An empty folder in each kind of bucket."""
    return f"{request.getfixturevalue(request.param)}/{uuid.uuid4().hex}"


def contents(folder):
    """Every file under a folder, here or in a bucket, by its path inside."""
    folder, found = str(folder), {}
    for name in storage.names_in(folder):
        place = storage.join(folder, name)
        if storage.is_folder(place):
            found |= {f"{name}/{inner}": data for inner, data in contents(place).items()}
        else:
            found[name] = storage.read(place)
    return found


@pytest.fixture
def small_tasks(monkeypatch):
    """Spread even a small corpus over many tasks."""
    monkeypatch.setattr("tokenflow.transforms.read.TASK_BYTES", 60_000)
    monkeypatch.setattr("tokenflow.pipelines.count._LEAST_TASK", 60_000)


@pytest.fixture(scope="session")
def tokenizer(corpus, tmp_path_factory):
    """A folder from a local run."""
    folder = tmp_path_factory.mktemp("tokenizer")
    tokenflow.train(corpus, folder, vocab_size=600, quiet=True)
    return folder
