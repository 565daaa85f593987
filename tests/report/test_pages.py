"""The report and the playground, in Chromium."""

import random
from collections import Counter

import pytest

import tokenflow
from tests.report.conftest import HOSTILE
from tokenflow.report.playground import MAX_TEXT
from tokenflow.tokenizer import Tokenizer
from tokenflow.vocabulary import Vocabulary
from tokenflow.vocabulary.tokens import BYTES

pytestmark = pytest.mark.slow

MARKUP = HOSTILE[: HOSTILE.index(" \x1b")]


@pytest.fixture(scope="module")
def report(corpus, trained, peers, tmp_path_factory):
    page = tmp_path_factory.mktemp("report") / "report.html"
    marked = Tokenizer.load(trained).with_special_tokens([HOSTILE])
    named = {"ours": marked, HOSTILE: list(peers)[1], "byte": "byte"}
    tokenflow.compare(corpus, named, page, source_column="source", quiet=True)
    return page.as_uri()


def listed_ids(page):
    labels = page.locator("#entries small :first-child").all_text_contents()
    return [int(label[1:]) for label in labels]


def brightness(page, property):
    colour = page.evaluate(f"getComputedStyle(document.body).{property}")
    return sum(map(int, colour[4:-1].split(","))) / 765


@pytest.mark.parametrize(("width", "scheme"), [(1280, "light"), (360, "dark")])
def test_the_pages_fit_the_screen_and_follow_its_theme(visit, report, playground, width, scheme):
    for url in (report, playground.url):
        page = visit(url, width, scheme)
        assert page.evaluate("document.documentElement.scrollWidth") <= width
        contrast = brightness(page, "backgroundColor") - brightness(page, "color")
        assert contrast > 0.7 if scheme == "light" else contrast < -0.7


def test_the_charts_are_drawn_and_tell_their_values(visit, report, trained):
    page = visit(report)
    for section in ("compression", "use", "lengths", "cutoffs"):
        line = page.locator(f"#{section} .serie-0 .line").bounding_box()
        assert min(line["width"], line["height"]) > 10
    size = Tokenizer.load(trained).vocab_size + 1
    page.locator("#compression .serie-0 .dot").last.hover()
    assert page.inner_text("#hint").startswith(f"{size:,} tokens: ")
    page.select_option("#width", "4096")
    assert page.inner_text(f'[data-size="{size}"]') == f"{size * 4096 / 1e6:.3g}M"


def test_a_point_lies_where_the_axes_say(visit, report):
    """The byte tokenizer has one point: a byte to a token, at just over 256 tokens."""
    chart = visit(report).locator("#compression svg")

    def middle(node):
        box = node.bounding_box()
        return box["x"] + box["width"] / 2, box["y"] + box["height"] / 2

    across, up = (middle(chart.get_by_text(label, exact=True)) for label in ("256", "1"))
    assert middle(chart.locator(".serie-2 .dot")) == pytest.approx((across[0], up[1]), abs=3)


def test_hostile_text_stays_text_in_the_report(visit, report):
    page = visit(report)
    page.locator(".tabs button", has_text="<script>").click()
    assert page.locator(".sample:visible .tokens").first.text_content().startswith(MARKUP)
    page.fill("#query", "</script><script>")
    assert page.text_content("#entries .token").startswith(MARKUP.replace(" ", "·"))
    assert page.title().endswith("tokenflow report")
    assert (page.locator("img").count(), page.locator("script").count()) == (0, 2)


def test_half_a_character_is_shown_as_bytes(visit, report):
    page = visit(report)
    page.get_by_role("button", name="Han").click()
    tokens = page.locator(".sample:visible .tokens").last.locator(".token").all_text_contents()
    assert tokens[:3] == [rf"\x{byte:02x}" for byte in "火".encode()]


def test_the_vocabulary_is_searched_filtered_and_sorted(visit, report, rows, trained):
    tokenizer, page = Tokenizer.load(trained), visit(report)
    counts = Counter(id for row in rows for id in tokenizer.encode(row["text"]))
    assert listed_ids(page) == sorted(counts, key=lambda id: (-counts[id], id))[:48]
    page.select_option("#order", "id")
    page.fill("#query", "WRAP")
    ids = range(tokenizer.vocab_size)
    assert listed_ids(page) == [id for id in ids if b"wrap" in tokenizer.token_bytes(id).lower()]
    page.fill("#query", "#300")
    assert listed_ids(page) == [300]
    for shown, token in {"·the": b" the", "↵": b"\n", r"\xd0": b"\xd0"}.items():
        page.fill("#query", shown)
        assert listed_ids(page)[0] == tokenizer.token_id(token)
    page.fill("#query", "")
    page.select_option("#kind", "never")
    page.click("#more")
    never = [id for id in ids if not counts[id] and id != tokenizer.eos_id]
    assert listed_ids(page) == never[: 6 * 48]


def test_a_large_vocabulary_makes_a_small_page_that_lists_few_tokens(visit, tmp_path):
    """Random tokens compress far worse than real ones."""
    draw = random.Random(0)
    letters = "abcdefghijklmnopqrstuvwxyzабвгдежзик火车早上七点"
    words = sorted({"".join(draw.choices(letters, k=draw.randint(5, 12))) for _ in range(100_000)})
    vocabulary = Vocabulary((*BYTES, *(word.encode() for word in words)))
    text = tokenflow.Text(" ".join(draw.choices(words, k=300_000)))
    path = tmp_path / "large.html"
    tokenflow.compare(text, Tokenizer(vocabulary, encoder="longest"), path, quiet=True)
    assert vocabulary.size > 100_000
    assert path.stat().st_size < 5_000_000
    page = visit(path.as_uri())
    page.fill("#query", "火a")
    assert page.inner_text("#found") == f"{sum('火a' in word for word in words):,} tokens"
    assert page.locator("#entries li").count() == 48


def test_the_playground_follows_the_typing(visit, playground, trained):
    from playwright.sync_api import expect

    tokenizer, page = Tokenizer.load(trained), visit(playground.url)
    ours, lossy = page.locator(".card").all()
    page.fill("#text", MARKUP)
    page.locator("#text").press_sequentially(" the whitespace")
    text = MARKUP + " the whitespace"
    expect(ours.locator(".cut")).to_have_text(text)
    ids = ours.locator(".cut .token").evaluate_all("all => all.map(node => +node.dataset.id)")
    assert ids == tokenizer.encode(text)
    assert ours.locator(".count b").inner_text() == str(len(ids))
    assert [card.locator(".caveat").is_visible() for card in (ours, lossy)] == [False, True]
    assert (page.title(), page.locator("img").count()) == ("tokenflow playground", 0)

    ours.locator(".cut .token").last.click()
    rank = [left + right for left, right in tokenizer.merges].index(b" whitespace") + 1
    expect(ours.locator(".history li").last).to_have_text(f"merge {rank}·whitespace")
    page.keyboard.press("ArrowLeft")
    expect(ours.locator(".history li").last).to_contain_text("·the")


def test_the_playground_says_when_the_text_is_too_long(visit, playground):
    from playwright.sync_api import expect

    page = visit(playground.url)
    page.fill("#text", "abc " * MAX_TEXT)
    expect(page.locator("#problem")).to_contain_text("The limit is")
    page.fill("#text", "a")
    expect(page.locator("#problem")).to_be_hidden()
