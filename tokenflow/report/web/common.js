// Tokens reach the page only as text nodes. Half a character arrives as lone surrogates.

const $ = (selector) => document.querySelector(selector);
const number = (value) => value.toLocaleString("en");
const plural = (count, noun) => `${number(count)} ${noun}${count === 1 ? "" : "s"}`;

function element(tag, className, ...children) {
  const node = document.createElement(tag);
  if (className) node.className = className;
  node.append(...children);
  return node;
}

const INVISIBLE = /([\p{Cc}\p{Cf}\p{Cs}\p{Co}\p{Z}])/u;
const SIGNS = { " ": "·", "\n": "↵", "\t": "→" };

function escaped(character) {
  if (SIGNS[character]) return element("i", "escape", SIGNS[character]);
  const code = character.codePointAt(0);
  const isByte = code < 0x80 || (code >= 0xdc00 && code <= 0xdcff);
  const hex = (isByte ? code & 0xff : code).toString(16).padStart(isByte ? 2 : 4, "0");
  return element("i", "escape code", isByte ? `\\x${hex}` : `U+${hex.toUpperCase()}`);
}

// In flowing text, spaces stay spaces and lines break. Elsewhere a token shows all that it holds.
function token(spelling, flowing = false) {
  const node = element("span", "token");
  spelling.split(INVISIBLE).forEach((piece, place) => {
    if (place % 2 === 0 || (flowing && piece === " ")) node.append(piece);
    else node.append(escaped(piece), flowing && piece in SIGNS ? piece : "");
  });
  return node;
}

function fill(target, children) {
  const fragment = new DocumentFragment();
  for (const child of children) fragment.append(child);
  target.replaceChildren(fragment);
}
