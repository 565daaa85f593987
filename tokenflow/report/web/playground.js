
async function ask(path, body) {
  const headers = { "Tokenflow-Tokenizers": $(".row").dataset.tokenizers };
  let answer, problem = "";
  try {
    const response = await fetch(path, { method: body ? "POST" : "GET", body, headers });
    if (response.ok) answer = await response.json();
    else problem = await response.text();
  } catch {
    problem = "The playground does not answer. Is the command still running?";
  }
  Object.assign($("#problem"), { textContent: problem, hidden: !problem });
  return answer;
}

const BLOCK = 80; // tokens that are drawn together, and up to twice that to reach a line's end
const LONG = 24; // characters that fit beside an id on the narrowest screen
const MARGIN = 100; // pixels that are drawn beyond the view

// One tokenizer's results. Only the blocks in view hold their tokens; the rest hold their height.
class Card {
  constructor(node, place) {
    Object.assign(this, { place, find: (selector) => node.querySelector(selector) });
    this.view = this.find(".cut");
    this.show();
    this.view.onscroll = () => this.draw();
    this.view.onclick = ({ target }) => this.choose(+target.closest(".token")?.dataset.place);
    this.view.onkeydown = (event) => {
      const step = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
      if (!step) return;
      event.preventDefault();
      this.choose(this.chosen < 0 ? 0 : this.chosen + step);
    };
    new ResizeObserver(() => requestAnimationFrame(() => this.draw())).observe(this.view);
  }

  // Without a cut, nothing is shown: old results must not pass for current ones.
  show(cut, bytes) {
    const { ids, tokens, lossless } = cut ?? { ids: [], tokens: [], lossless: true };
    Object.assign(this, { ids, tokens, chosen: -1, asking: null, starts: blockStarts(tokens) });
    this.find(".chosen")?.classList.remove("chosen");
    const ratio = ids.length ? `, ${(bytes / ids.length).toFixed(2)} bytes each` : "";
    const count = [element("b", "", number(ids.length)), ids.length === 1 ? " token" : " tokens", ratio];
    fill(this.find(".count"), cut ? count : ["No result."]);
    this.view.classList.toggle("altered", !lossless);
    this.find(".caveat").hidden = lossless;
    const hint = element("p", "note", "Choose a token to see how it was built.");
    fill(this.find(".history"), ids.length ? [hint] : []);
    this.find(".history").ariaBusy = null;
    // The blocks stay, with their heights, so that the view does not jump at each key.
    const blocks = this.view.children;
    while (blocks.length >= this.starts.length) this.view.lastChild.remove();
    while (blocks.length < this.starts.length - 1) this.view.append(element("div", "undrawn"));
    this.draw();
  }

  draw() {
    const blocks = [...this.view.children], { scrollTop, scrollHeight, clientHeight } = this.view;
    const isAtEnd = scrollTop > 0 && scrollTop + clientHeight > scrollHeight - 2;
    const isNear = (block) => {
      const top = block.offsetTop - this.view.scrollTop;
      return top + block.offsetHeight > -MARGIN && top < this.view.clientHeight + MARGIN;
    };
    blocks.forEach((block, n) => isNear(block) && this.drawBlock(n));
    if (isAtEnd) {
      // Drawn blocks may be taller than was guessed, which pushes the end out of view.
      this.drawBlock(blocks.length - 1);
      this.view.scrollTop = this.view.scrollHeight;
    }
    blocks.forEach((block, n) => {
      if (!block.firstChild || isNear(block)) return;
      block.style.height = `${block.offsetHeight}px`;
      block.replaceChildren();
      block.content = null;
    });
  }

  drawBlock(n) {
    const block = this.view.children[n], [first, end] = this.starts.slice(n, n + 2);
    // A key leaves the blocks before it as they were, and laying them out again is slow.
    const tokens = this.tokens.slice(first, end);
    const content = JSON.stringify([first, tokens, this.ids.slice(first, end)]);
    if (block.content === content) return;
    block.content = content;
    block.style.height = "auto";
    fill(block, tokens.map((text, i) => {
      const node = token(text, true), place = first + i;
      Object.assign(node.dataset, { place, id: this.ids[place] });
      node.title = `#${this.ids[place]}`;
      node.classList.toggle("long", node.textContent.length > LONG);
      node.classList.toggle("chosen", place === this.chosen);
      return node;
    }));
  }

  async choose(place) {
    if (!(place in this.ids)) return;
    this.chosen = place;
    this.drawBlock(this.starts.findLastIndex((start) => start <= place));
    this.find(".chosen")?.classList.remove("chosen");
    const node = this.find(`[data-place="${place}"]`), history = this.find(".history");
    node.classList.add("chosen");
    node.scrollIntoView({ block: "nearest" });
    history.ariaBusy = "true";
    const asking = (this.asking = ask(`merges/${this.place}/${this.ids[place]}`));
    const steps = await asking;
    if (this.asking !== asking) return;
    history.ariaBusy = null;
    fill(history, steps ? explained(this.ids[place], steps) : []);
    history.scrollIntoView({ block: "nearest" });
  }
}

// Where each block starts, and the end. It ends with a line if it can, or else with a word.
function blockStarts(tokens) {
  const starts = [0];
  for (let start = 0; start < tokens.length; starts.push(start)) {
    const next = tokens.slice(start + BLOCK, start + 2 * BLOCK);
    const line = next.findIndex((text) => text.endsWith("\n")) + 1;
    const word = next.findIndex((text) => text.startsWith(" "));
    start = Math.min(start + BLOCK + (next.length < BLOCK ? BLOCK : line || Math.max(word, 0)), tokens.length);
  }
  return starts;
}

function explained(id, steps) {
  const rows = steps.map(({ merge, tokens, joined }) => {
    const pieces = tokens.map((text) => token(text));
    for (const place of joined) pieces[place].classList.add("joined");
    const label = element("span", "note", merge ? `merge ${number(merge)}` : "bytes");
    return element("li", "", label, element("div", "tokens", ...pieces));
  });
  const how = ["has no merges to show", "is a single byte"][steps.length] ?? "is built like this";
  return [element("h3", "", `Token ${id} ${how}`), element("ol", "", ...rows)];
}

const cards = [...document.querySelectorAll(".card")].map((node, place) => new Card(node, place));

const wanted = () => `${$("#special").checked} ${$("#text").value}`;
let shown;

// One request at a time, so that answers neither pile up nor overtake each other.
// One edit can fire several events, and showing a text again would drop the chosen token.
async function update() {
  const results = $(".row"), asked = wanted();
  if (results.ariaBusy || asked === shown) return;
  results.ariaBusy = "true";
  const text = $("#text").value, body = new TextEncoder().encode(text);
  const cuts = await ask($("#special").checked ? "cut?special" : "cut", body);
  $("#size").textContent = `${plural([...text].length, "character")}, ${plural(body.length, "byte")}`;
  cards.forEach((card, place) => card.show(cuts?.[place], body.length));
  shown = cuts && asked;
  results.ariaBusy = null;
  if (wanted() !== asked) update();
}

function showIds() {
  for (const card of cards) card.view.classList.toggle("with-ids", $("#ids").checked);
  for (const card of cards) card.draw();
}

$("#text").oninput = $("#special").onchange = update;
$("#ids").onchange = showIds;
followControls(showIds);
followControls(update);
