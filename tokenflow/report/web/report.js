
for (const target of document.querySelectorAll("[data-cut]")) {
  const { ids, tokens, lossless } = JSON.parse(target.dataset.cut);
  target.classList.toggle("altered", !lossless);
  const flowing = !target.matches(".spaced");
  fill(target, tokens.map((text, i) => Object.assign(token(text, flowing), { title: `#${ids[i]}` })));
}

const tabs = [...document.querySelectorAll(".tabs button")];
for (const tab of tabs) {
  tab.onclick = () => document.querySelectorAll(".sample").forEach((sample, place) => {
    sample.hidden = tabs[place] !== tab;
    tabs[place].setAttribute("aria-pressed", tabs[place] === tab);
  });
}

function priceEmbeddings() {
  const compact = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });
  for (const cell of document.querySelectorAll("[data-size]")) {
    cell.textContent = compact.format(cell.dataset.size * $("#width").value);
  }
}
$("#width").onchange = priceEmbeddings;
followControls(priceEmbeddings);

function hint(dot) {
  $(".near")?.classList.remove("near");
  const box = $("#hint");
  box.hidden = !dot;
  if (!dot) return;
  dot.classList.add("near");
  box.textContent = dot.dataset.says;
  const { x, y, width } = dot.getBoundingClientRect();
  const margin = box.offsetWidth / 2 + 4;
  const middle = Math.min(Math.max(x + width / 2, margin), document.documentElement.clientWidth - margin);
  Object.assign(box.style, { left: `${middle + scrollX}px`, top: `${y + scrollY}px` });
}

for (const chart of document.querySelectorAll("svg")) {
  chart.onpointermove = chart.onpointerdown = (event) => {
    const distance = (dot) => {
      const { x, y } = dot.getBoundingClientRect();
      return Math.hypot(x - event.clientX, y - event.clientY);
    };
    hint([...chart.querySelectorAll(".dot")].sort((a, b) => distance(a) - distance(b))[0]);
  };
  chart.onpointerleave = (event) => event.pointerType === "mouse" && hint(null);
}

// The vocabulary. Only a page of entries is ever in the document, which keeps searching instant.

const PAGE = 48;
const RARE = Number($("#vocabulary").dataset.rare);
const packed = Uint8Array.from(atob($("#vocabularies").textContent), (c) => c.charCodeAt(0));
const unpacked = new Blob([packed]).stream().pipeThrough(new DecompressionStream("gzip"));
const vocabularies = await new Response(unpacked).json();

const KINDS = {
  all: () => true,
  never: (id, { counts, special }) => counts[id] === 0 && !special.includes(id),
  hardly: (id, { counts, special }) => counts[id] > 0 && counts[id] < RARE && !special.includes(id),
  halves: (id, { tokens }) => /\p{Cs}/u.test(tokens[id]),
  special: (id, { special }) => special.includes(id),
};
const ORDERS = {
  id: () => 0,
  count: (id, { counts }) => -counts[id],
  length: (id, { tokens }) => -tokens[id].length,
};

let vocabulary, candidates, found;

function choose() {
  vocabulary = vocabularies[$("#which").selectedIndex];
  vocabulary.folded ??= vocabulary.tokens.map((text) => text.toLowerCase());
  const fits = KINDS[$("#kind").value], key = ORDERS[$("#order").value];
  candidates = [...vocabulary.tokens.keys()]
    .filter((id) => vocabulary.tokens[id] && fits(id, vocabulary))
    .sort((a, b) => key(a, vocabulary) - key(b, vocabulary));
  search();
}

// A token can be sought as it is shown, which is the only way to type a newline or half a character.
function unescaped(query) {
  for (const [character, sign] of Object.entries(SIGNS)) query = query.replaceAll(sign, character);
  const point = /U\+((?:10|[1-9a-f])[0-9a-f]{4}(?![0-9a-z])|[0-9a-f]{4})/gi;
  return query
    .replaceAll(BASE, "")
    .replace(point, (_, hex) => String.fromCodePoint(parseInt(hex, 16)))
    .replace(/\\x([0-9a-f]{2})/gi, (_, hex) => {
      const byte = parseInt(hex, 16);
      return String.fromCharCode(byte < 0x80 ? byte : 0xdc00 + byte);
    });
}

function matches(query) {
  const readings = [query, unescaped(query) || query];
  const [typed, meant] = readings.map((text) => text.toLowerCase());
  const named = /^#\d+$/.test(query) ? Number(query.slice(1)) : -1;
  const { tokens, folded } = vocabulary, exact = [], partial = [];
  for (const id of candidates) {
    if (id === named) exact.push(id);
    else if (folded[id].includes(typed) || folded[id].includes(meant)) {
      (readings.includes(tokens[id]) ? exact : partial).push(id);
    }
  }
  return exact.concat(partial);
}

function search() {
  const query = $("#query").value;
  found = matches(query);
  if (!found.length && query.trim()) found = matches(query.trim()); // as copying or a phone adds
  $("#found").textContent = plural(found.length, "token");
  $("#entries").replaceChildren();
  showMore(PAGE);
}

function showMore(count) {
  const shown = $("#entries").childElementCount;
  for (const id of found.slice(shown, shown + count)) {
    const facts = [`#${id}`, `${number(vocabulary.counts[id])}×`].map((text) => element("span", "", text));
    const spelled = element("div", "tokens", token(vocabulary.tokens[id]));
    $("#entries").append(element("li", "", spelled, element("small", "", ...facts)));
  }
  $("#more").hidden = shown + count >= found.length;
}

$("#which").onchange = $("#kind").onchange = $("#order").onchange = choose;
$("#query").oninput = search;
$("#more").onclick = () => showMore(5 * PAGE);
followControls(choose);
