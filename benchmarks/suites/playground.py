"""How long a key takes to show in the playground, in Chromium."""

import os
import shutil
import statistics
import threading

from benchmarks import peers
from benchmarks.corpus import documents
from benchmarks.harness import Bench

SIZE, KEYS = 50_000, 21
# From the key to the frame after the results have changed.
_WATCH = """() => {
  let pressed;
  window.times = [];
  addEventListener("keydown", () => (pressed = performance.now()));
  new MutationObserver(() => requestAnimationFrame(() => setTimeout(() => {
    if (pressed) times.push(performance.now() - pressed);
  }))).observe(document.querySelector(".card:last-child .count"), { childList: true });
}"""


def run(bench: Bench) -> None:
    from playwright.sync_api import sync_playwright

    from tokenflow.report.playground import Playground
    from tokenflow.report.tokens import load_named

    text = "\n".join(documents(bench.corpus.files()[0])).encode()[:SIZE].decode(errors="ignore")
    tokenizers = load_named([peers.gpt2_file(), "byte"])
    with Playground(tokenizers, 0) as server, sync_playwright() as playwright:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        options = {
            "executable_path": shutil.which("chromium"),
            "chromium_sandbox": os.geteuid() > 0,
        }
        page = playwright.chromium.launch(**options).new_page()
        page.goto(server.url)
        page.wait_for_selector(".token")
        page.evaluate(_WATCH)
        page.evaluate("text => document.querySelector('#text').value = text", text)
        print(f"\n### A key in {SIZE // 1000} kB, with gpt2 and byte\n")
        # At the start, a key moves every token that is in view.
        for place, move in {"end": "Control+End", "start": "Control+Home"}.items():
            page.keyboard.press(move)
            page.evaluate("times.length = 0")
            for number in range(KEYS):
                page.keyboard.press("a")
                while len(times := page.evaluate("times")) <= number:
                    page.wait_for_timeout(100)
            median, spans = statistics.median(times), page.locator(".token").count()
            print(f"At the {place}: {median:.0f} ms, at worst {max(times):.0f}; {spans:,} spans.")
        server.shutdown()
