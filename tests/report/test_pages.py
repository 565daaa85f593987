"""The report and the playground, in Chromium."""

import json
import random
import socket
from collections import Counter

import pytest

import tokenflow
from tests.report.conftest import HOSTILE, enter, serving, settle
from tokenflow.report.playground import LOOPBACK, MAX_TEXT
from tokenflow.tokenizer import Tokenizer
from tokenflow.vocabulary import Vocabulary
from tokenflow.vocabulary.tokens import BYTES

pytestmark = pytest.mark.slow

MARKUP = HOSTILE[: HOSTILE.index(" \x1b")]
CUT_OFF = """[...document.querySelectorAll(".card, td")]
  .filter((node) => node.scrollWidth > node.clientWidth + 1).map((node) => node.innerText)"""
# WCAG's ratio, for every piece of text against the nearest background behind it.
LEAST_CONTRAST = """() => {
  const numbers = (colour) => colour.match(/[\\d.]+/g).map(Number);
  const light = (colour) => numbers(colour).slice(0, 3).map((n) => n / 255)
    .map((n) => (n <= 0.04045 ? n / 12.92 : ((n + 0.055) / 1.055) ** 2.4))
    .reduce((sum, n, i) => sum + n * [0.2126, 0.7152, 0.0722][i], 0.05);
  const behind = (node, colour = getComputedStyle(node).backgroundColor) =>
    numbers(colour)[3] === 0 ? behind(node.parentElement) : colour;
  const ratios = [...document.body.querySelectorAll(":not(script, noscript, option)")]
    .filter((node) => [...node.childNodes].some((child) => child.data?.trim()))
    .flatMap((node) => [null, "::before"].map((part) => {
      const { color, opacity } = getComputedStyle(node, part);
      const ratio = light(color) / light(behind(node));
      return opacity < 1 ? 0 : Math.max(ratio, 1 / ratio);
    }));
  return Math.min(...ratios);
}"""


@pytest.fixture(scope="module")
def report(corpus, trained, peers, tmp_path_factory):
    page = tmp_path_factory.mktemp("report") / "report.html"
    marked = Tokenizer.load(trained).with_special_tokens([HOSTILE, "\u00a0"])
    named = {"ours": marked, HOSTILE: list(peers)[1], "byte": "byte"}
    tokenflow.compare([corpus, tokenflow.Text("")], named, page, source_column="source", quiet=True)
    return page.as_uri()


def listed_ids(page):
    labels = page.locator("#entries small :first-child").all_text_contents()
    return [int(label[1:]) for label in labels]


def brightness(page, property):
    colour = page.evaluate(f"getComputedStyle(document.body).{property}")
    return sum(map(int, colour[4:-1].split(","))) / 765


@pytest.mark.parametrize(("width", "scheme"), [(1280, "light"), (360, "dark"), (390, "light")])
def test_the_pages_fit_the_screen_and_follow_its_theme(visit, report, playground, width, scheme):
    for url in (report, playground.url):
        page = visit(url, width, scheme)
        assert page.evaluate("document.documentElement.scrollWidth") <= width
        page.evaluate("document.querySelector('#ids')?.click()")
        settle(page)
        assert page.evaluate(CUT_OFF) == []
        assert page.evaluate(LEAST_CONTRAST) >= 4.5
        contrast = brightness(page, "backgroundColor") - brightness(page, "color")
        assert contrast > 0.7 if scheme == "light" else contrast < -0.7


def test_the_charts_are_drawn_and_tell_their_values(visit, report, trained):
    page = visit(report)
    for section in ("compression", "use", "lengths", "cutoffs"):
        line = page.locator(f"#{section} .serie-0 .line").bounding_box()
        assert min(line["width"], line["height"]) > 10
    size = Tokenizer.load(trained).vocab_size + 2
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
    for shown, token in {"·the": b" the", "↵": b"\n", r"\xD0": b"\xd0", "wrap ": b"wrap"}.items():
        page.fill("#query", shown)
        assert listed_ids(page)[0] == tokenizer.token_id(token)
    page.fill("#query", "U+00A0")
    assert page.text_content("#entries .token") == "U+00A0"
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
    settle(page)
    text = MARKUP + " the whitespace"
    expect(ours.locator(".cut")).to_have_text(text)
    ids = ours.locator(".cut .token").evaluate_all("all => all.map(node => +node.dataset.id)")
    assert ids == tokenizer.encode(text)
    assert ours.locator(".count b").inner_text() == str(len(ids))
    assert [card.locator(".caveat").is_visible() for card in (ours, lossy)] == [False, True]
    assert (page.title(), page.locator("img").count()) == ("tokenflow playground", 0)

    ours.locator(".cut .token").last.click()
    settle(page)
    rank = [left + right for left, right in tokenizer.merges].index(b" whitespace") + 1
    expect(ours.locator(".history li").last).to_have_text(f"merge {rank}·whitespace")
    page.keyboard.press("ArrowLeft")
    settle(page)
    expect(ours.locator(".history li").last).to_contain_text("·the")


def test_what_is_shown_is_not_asked_for_again(visit, playground):
    page, asked = visit(playground.url), []
    page.on("request", lambda request: request.post_data and asked.append(request.post_data))
    enter(page, "one\ntwo <|endoftext|>")  # which fires an event for each line and each break
    page.locator(".cut .token").first.click()
    for event in ("input", "pageshow"):
        page.dispatch_event("#text", event)
        settle(page)
    assert asked == ["one\ntwo <|endoftext|>"]
    assert page.locator(".chosen").count() == 1
    page.check("#special")
    settle(page)
    assert page.locator(".cut").first.locator(".token").last.text_content() == "<|endoftext|>"
    assert page.locator(".chosen").count() == 0


def test_results_are_busy_until_they_show_the_last_text(visit, playground):
    page = visit(playground.url)
    busy = page.evaluate("""() => ["one", "two"].map((value) => {
      Object.assign(document.querySelector("#text"), { value }).dispatchEvent(new Event("input"));
      return document.querySelector(".row").ariaBusy;
    })""")
    assert busy == ["true", "true"]
    settle(page)
    assert page.locator(".cut").first.text_content() == "two"


def test_the_playground_says_when_the_text_is_too_long(visit, playground):
    from playwright.sync_api import expect

    page = visit(playground.url)
    enter(page, "abc " * MAX_TEXT)
    expect(page.locator("#problem")).to_contain_text("The limit is")
    assert (page.locator(".cut .token").count(), page.locator(".count b").count()) == (0, 0)
    enter(page, "a")
    expect(page.locator("#problem")).to_be_hidden()


def test_the_report_gives_a_verdict_in_which_lost_text_wins_nothing(visit, report):
    page = visit(report)
    assert "ours needs the fewest" in page.inner_text("#verdict")
    assert "so it wins nothing" in page.inner_text("#verdict")
    assert "1 empty" in page.inner_text("header .caveat")
    han = page.locator("#groups tr", has_text="Han").first.locator("td")
    ours, lossy, _ = map(float, han.all_inner_texts())
    assert han.evaluate_all("all => all.map(cell => cell.className)") == ["best", "", ""]
    assert page.locator("td.best:nth-of-type(2)").count() == 0 < min(ours, lossy)
    assert "Bytes per token" in page.inner_text("#compression caption")
    assert "doubling saves" in page.inner_text(".advice")


def test_the_report_of_a_run_counts_its_documents(visit, corpus, rows, tmp_path):
    (tmp_path / "empty.jsonl").write_text('{"text": ""}\n')
    sources = {"a": str(corpus), "b": [str(corpus), str(tmp_path / "empty.jsonl")]}
    config = {"inputs": sources, "tokenizer": "byte", "val_fraction": 0.2}
    (tmp_path / "run.yaml").write_text(json.dumps(config))
    tokenflow.run(tmp_path / "run.yaml", tmp_path / "out", quiet=True)
    page = visit((tmp_path / "out/report.html").as_uri(), 360)
    records, *splits = page.locator("#sources tr", has=page.get_by_text("b", exact=True)).all()
    assert records.locator("td").all_inner_texts() == [str(len(rows) + 1), str(len(rows)), "1"]
    assert sum(int(split.locator("td").first.inner_text()) for split in splits) == len(rows)
    assert page.evaluate(CUT_OFF) == []


def test_after_back_the_results_agree_with_the_controls(visit, report, playground):
    from playwright.sync_api import expect

    def leave_and_return(page):
        page.goto("about:blank")
        page.go_back()
        settle(page)

    page = visit(playground.url)
    enter(page, "one two")
    leave_and_return(page)
    expect(page.locator("#text")).to_have_value("one two")
    expect(page.locator(".cut").first).to_have_text("one two")
    page = visit(report)
    page.select_option("#width", "768")
    page.select_option("#kind", "special")
    leave_and_return(page)
    expect(page.locator("#width")).to_have_value("768")
    expect(page.locator('[data-size="512"]')).to_have_text("393K")
    expect(page.locator("#found")).to_have_text("3 tokens")


def test_of_a_long_text_only_what_is_in_view_is_drawn(visit, playground, trained):
    from playwright.sync_api import expect

    text, page = "".join(f"wrap line {n}\n" for n in range(3400)) + "end", visit(playground.url)
    ids, card = Tokenizer.load(trained).encode(text), page.locator(".card").first
    page.evaluate("text => document.querySelector('#text').value = text", text[:-1])
    page.locator("#text").press("Control+End")
    page.keyboard.type("d")
    settle(page)
    expect(card.locator(".count b")).to_have_text(f"{len(ids):,}")
    assert page.locator(".token").count() < 2000 < len(ids) / 10
    card.locator(".cut").evaluate("view => view.scrollTop = view.scrollHeight")
    settle(page)
    last = card.locator(f'[data-place="{len(ids) - 1}"]')
    expect(last).to_have_attribute("data-id", str(ids[-1]))
    last.click()
    for _ in range(130):
        page.keyboard.press("ArrowLeft")
    settle(page)
    expect(card.locator(".history h3")).to_contain_text(f"Token {ids[-131]} ")
    for part in (".chosen", ".history"):
        expect(card.locator(part)).to_be_in_viewport(ratio=0.9)
    assert page.locator(".token").count() < 2000


def test_a_key_draws_again_only_the_blocks_that_it_changes(visit):
    with serving({"byte": "byte"}) as server:
        page, line = visit(server.url), "x" * 99 + "\n"
        enter(page, line * 3)
        first = page.locator(".cut .token").first.element_handle()
        page.locator(".cut .token").first.click()
        settle(page)
        for key, is_kept in (("Control+End", True), ("Control+Home", False)):
            page.press("#text", key)
            page.keyboard.type("a")
            settle(page)
            assert first.evaluate("node => node.isConnected") == is_kept
            assert page.locator(".chosen").count() == 0
            tokens = page.locator(".cut .token").evaluate_all(
                "all => all.map(({ dataset }) => [+dataset.place, +dataset.id])"
            )
            ids = server.tokenizers[0].encode(page.input_value("#text"))
            assert tokens == [[place, id] for place, id in enumerate(ids)]


def test_results_are_cleared_when_the_server_goes_or_changes(visit):
    from playwright.sync_api import expect

    with serving({"first": "byte"}) as server:
        page, port = visit(server.url), server.server_address[1]
    with socket.socket() as holder:  # so that no other server is given the port meanwhile
        holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        holder.bind((LOOPBACK, port))
        enter(page, "a")
    expect(page.locator("#problem")).to_contain_text("does not answer")
    assert page.locator(".token").count() == 0
    with serving({"second": "byte"}, port):
        enter(page, "b")
        expect(page.locator("#problem")).to_contain_text("Reload")
        assert page.locator(".token").count() == 0
        page.reload()
        settle(page)
        expect(page.locator(".token").first).to_be_visible()


@pytest.mark.parametrize("with_ids", [False, True])
def test_every_token_is_visible_whole_and_in_reading_order(visit, with_ids):
    from playwright.sync_api import expect

    pieces = (*"❤\ufe0f👍🏽कि\u0301", "של", "ال", "ط")
    tokenizer = Tokenizer(Vocabulary((*BYTES, *map(str.encode, pieces))), encoder="longest")
    with serving({"pieces": tokenizer}) as server:
        page = visit(server.url)
        page.set_checked("#ids", with_ids)

        def boxes(text):
            enter(page, text)
            expect(page.locator(".cut .token")).to_have_count(len(tokenizer.encode(text)))
            script = "all => all.map(node => [...node.getClientRects()].map(box => box.toJSON()))"
            return page.locator(".cut .token").evaluate_all(script)

        for text, latin in (("שלום של", 0), ("a القطار", 2)):
            places = [max(own, key=lambda box: box["width"])["x"] for own in boxes(text)][latin:]
            assert places == sorted(set(places), reverse=True)
        assert all(sum(box["width"] for box in own) > 4 for own in boxes("❤\ufe0f👍🏽किe\u0301"))
        # A token of one letter lies on two lines only if its id is broken or parted from it.
        widths = [[box["width"] for box in own if box["width"]] for own in boxes("xyz" * 90)]
        assert min(map(max, widths)) > 0.6 * max(map(sum, widths))


def test_an_id_stays_on_the_line_of_its_token(visit):
    from playwright.sync_api import expect

    pieces = (b" wonderful", b" world", "今天".encode(), b" " * 90)
    tokenizer = Tokenizer(Vocabulary((*BYTES, *pieces)), encoder="longest")
    text = " wonderful world今天 world" * 9 + "\n" + " " * 91
    with serving({"pieces": tokenizer}) as server:
        page = visit(server.url)
        page.set_viewport_size({"width": 360, "height": 800})
        page.check("#ids")
        enter(page, text)
        expect(page.locator(".cut .token")).to_have_count(len(tokenizer.encode(text)))
        lines = """node => new Set([...node.getClientRects()]
            .filter(box => box.width > 4).map(box => Math.round(box.y))).size"""
        words = page.locator(".cut .token").evaluate_all(f"all => all.map({lines})")[:36]
        assert set(words) == {1}
        assert page.locator(".cut").evaluate("node => node.scrollWidth <= node.clientWidth")
