
const cards = [...document.querySelectorAll(".card")];

async function ask(path, body) {
  $("#problem").hidden = true;
  try {
    const response = await fetch(path, body === undefined ? {} : { method: "POST", body });
    if (response.ok) return await response.json();
    $("#problem").textContent = await response.text();
  } catch {
    $("#problem").textContent = "The playground does not answer. Is the command still running?";
  }
  $("#problem").hidden = false;
}

// One request at a time, so that answers neither pile up nor overtake each other.
let busy = false, stale = false;

async function update() {
  stale = true;
  if (busy) return;
  for (busy = true; stale; ) {
    stale = false;
    const text = $("#text").value, body = new TextEncoder().encode(text);
    const cuts = await ask($("#special").checked ? "cut?special" : "cut", body);
    $("#size").textContent = `${plural([...text].length, "character")}, ${plural(body.length, "byte")}`;
    cuts?.forEach((cut, place) => show(cards[place], cut, body.length));
  }
  busy = false;
}

function show(card, { ids, tokens, lossless }, bytes) {
  const ratio = ids.length ? `, ${(bytes / ids.length).toFixed(2)} bytes each` : "";
  const unit = ids.length === 1 ? " token" : " tokens";
  fill(card.querySelector(".count"), [element("b", "", number(ids.length)), unit, ratio]);
  fill(card.querySelector(".cut"), tokens.map((text, i) => {
    const node = token(text, true);
    node.title = `#${(node.dataset.id = ids[i])}`;
    return node;
  }));
  card.querySelector(".cut").classList.toggle("altered", !lossless);
  card.querySelector(".caveat").hidden = lossless;
  fill(card.querySelector(".history"), [element("p", "note", "Choose a token to see how it was built.")]);
}

async function explain(card, node) {
  if (!node) return;
  card.querySelector(".chosen")?.classList.remove("chosen");
  node.classList.add("chosen");
  const steps = await ask(`merges/${cards.indexOf(card)}/${node.dataset.id}`);
  if (!steps || !node.isConnected || !node.matches(".chosen")) return;
  const rows = steps.map(({ merge, tokens, joined }) => {
    const pieces = tokens.map((text) => token(text));
    for (const place of joined) pieces[place].classList.add("joined");
    const label = element("span", "note", merge ? `merge ${number(merge)}` : "bytes");
    return element("li", "", label, element("div", "tokens", ...pieces));
  });
  const how = ["has no merges to show", "is a single byte"][steps.length] ?? "is built like this";
  fill(card.querySelector(".history"), [
    element("h3", "", `Token ${node.dataset.id} ${how}`),
    element("ol", "", ...rows),
  ]);
}

for (const card of cards) {
  const cut = card.querySelector(".cut");
  cut.onclick = (event) => explain(card, event.target.closest(".token"));
  cut.onkeydown = ({ key }) => {
    const way = { ArrowLeft: "previousSibling", ArrowRight: "nextSibling" }[key];
    const chosen = cut.querySelector(".chosen");
    if (way) explain(card, chosen ? chosen[way] : cut.firstChild);
  };
}
$("#text").oninput = $("#special").onchange = update;
update();
