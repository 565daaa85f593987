import inspect
import json
import os
import shutil
import socket
import textwrap
import threading
from contextlib import contextmanager, suppress

import pytest
import tokenizers as hf

import tokenflow
from tests.conftest import unavailable

SENTENCES = {
    "ru": "Поезд уходит в семь утра, и мы должны успеть на вокзал.\n",
    "zh": "火车早上七点出发，我们必须赶到车站。\n",
    "ja": "列車は朝七時に出発するので、駅へ急ぎます。\n",
    "el": "Το τρένο φεύγει στις επτά το πρωί 🙂\n",
    "ar": "يغادر القطار في السابعة صباحا\n",
}
HOSTILE = (
    '</script><script>document.title="broken"</script><!-- <img src=x onerror="alert(1)">'
    "'\"&amp; {{ 7*7 }} \x1b[2J\x1b]0;broken\x07 \x9b31m \u202e\u2028 <|endoftext|>"
)


@pytest.fixture(scope="session")
def rows():
    code = inspect.getsource(textwrap).split("\n\n")
    return [
        *({"text": text, "source": "code", "language": "en"} for text in code if text),
        *(
            {"text": text * times, "source": "sentences", "language": language}
            for language, text in SENTENCES.items()
            for times in (1, 3, 40)
        ),
        {"text": HOSTILE, "source": HOSTILE, "language": "en"},
        {"text": "12\u00a034\u3000+ 5", "source": "sentences"},
    ]


@pytest.fixture(scope="session")
def corpus(rows, tmp_path_factory):
    path = tmp_path_factory.mktemp("corpus") / "corpus.jsonl"
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path


@pytest.fixture(scope="session")
def peers(rows, tmp_path_factory):
    """Hugging Face's own tokenizers by their files: one lossless, and one far from it."""
    bpe = hf.Tokenizer(hf.models.BPE())
    bpe.pre_tokenizer = hf.pre_tokenizers.ByteLevel(add_prefix_space=False)
    bpe.decoder = hf.decoders.ByteLevel()
    bpe_trainer = hf.trainers.BpeTrainer(
        vocab_size=700, initial_alphabet=hf.pre_tokenizers.ByteLevel.alphabet(), show_progress=False
    )
    pieces = hf.Tokenizer(hf.models.WordPiece(unk_token="[UNK]"))
    pieces.normalizer = hf.normalizers.BertNormalizer()
    pieces.pre_tokenizer = hf.pre_tokenizers.BertPreTokenizer()
    pieces.decoder = hf.decoders.WordPiece()
    pieces_trainer = hf.trainers.WordPieceTrainer(
        vocab_size=400, special_tokens=["[UNK]"], show_progress=False
    )
    folder, trained = tmp_path_factory.mktemp("peers"), {}
    for name, peer, trainer in (("bpe", bpe, bpe_trainer), ("pieces", pieces, pieces_trainer)):
        peer.train_from_iterator([r["text"] for r in rows if r.get("language") != "zh"], trainer)
        peer.save(str(folder / f"{name}.json"))
        trained[str(folder / f"{name}.json")] = peer
    return trained


@pytest.fixture(scope="session")
def trained(corpus, tmp_path_factory):
    """The folder of a tokenizer of our own."""
    folder = tmp_path_factory.mktemp("trained") / "ours"
    tokenflow.train(corpus, vocab_size=1100, quiet=True).save(folder)
    return folder


@contextmanager
def serving(tokenizers, port=0):
    from tokenflow.report.playground import Playground
    from tokenflow.report.tokens import load_named

    connections = []

    class Server(Playground):
        def process_request(self, request, client_address):
            connections.append(request)
            super().process_request(request, client_address)

    with Server(load_named(tokenizers), port) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
            # As when the command ends. A browser's spare connection would still be answered.
            for connection in connections:
                with suppress(OSError):
                    connection.shutdown(socket.SHUT_RDWR)


@pytest.fixture
def playground(trained, peers):
    with serving({"ours": trained, HOSTILE: list(peers)[1]}) as server:
        yield server


@pytest.fixture(scope="module")
def browser():
    program = next(filter(None, map(shutil.which, ("chromium", "chromium-browser"))), None)
    if not program:
        unavailable("needs chromium on PATH")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(
            executable_path=program,
            args=["--disable-gpu", "--disable-quic"],
            chromium_sandbox=os.geteuid() != 0,
        )


def settle(page):
    """Wait for every answer, and for the drawing that follows a load, a scroll or a resize."""
    page.wait_for_selector("[aria-busy]", state="detached")
    # A resize is noticed in one frame and drawn in the next.
    page.evaluate("""async () => {
      for (const next of [requestAnimationFrame, requestAnimationFrame, setTimeout]) {
        await new Promise((done) => next(done));
      }
    }""")


def enter(page, text):
    page.fill("#text", text)
    settle(page)


@pytest.fixture
def visit(browser):
    """Open a page. It must raise no error, and ask for nothing from anywhere else."""
    problems, pages = [], []

    def open_page(url, width=1280, scheme="light"):
        def screen(route):
            if route.request.url.startswith(url):
                return route.continue_()
            problems.append(route.request.url)
            return route.abort()

        page = browser.new_page(viewport={"width": width, "height": 800}, color_scheme=scheme)
        pages.append(page)
        page.route("**/*", screen)
        page.on("pageerror", lambda error: problems.append(error))
        page.on("dialog", lambda dialog: problems.append(dialog))
        page.on("console", lambda said: "Security" in said.text and problems.append(said.text))
        page.goto(url)
        page.wait_for_selector("#entries li, .cut .token")
        settle(page)
        return page

    yield open_page
    for page in pages:
        page.close()
    assert not problems
