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

const INVISIBLE = /([\p{C}\p{Z}\p{Default_Ignorable_Code_Point}])/u;
const SIGNS = { " ": "·", "\n": "↵", "\t": "→" };
const BASE = "◌"; // for marks that have no letter in their own token
// Scripts that run from right to left, and the first bytes of their characters.
const LEFTWARD = /[\u0590-\u08ff\ufb1d-\ufdff\ufe70-\ufefc\udcd7-\udcdf]/u;
const RIGHTWARD = /[\p{L}\udcc0-\udcff]/u;
let direction = "ltr"; // of the last token, which the rest of a character shares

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
  if (RIGHTWARD.test(spelling) || LEFTWARD.test(spelling)) direction = LEFTWARD.test(spelling) ? "rtl" : "ltr";
  if (/[\p{L}\p{M}\p{Cs}]/u.test(spelling)) node.classList.add(direction);
  // These would fuse with the token before into one picture.
  if (/^[\p{Emoji_Modifier}\p{Regional_Indicator}]/u.test(spelling)) node.classList.add("apart");
  if (/^\p{M}*$/u.test(spelling) && !INVISIBLE.test(spelling)) node.append(element("i", "escape", BASE));
  spelling.split(INVISIBLE).forEach((piece, place) => {
    if (place % 2 === 0 || (flowing && piece === " ")) node.append(piece);
    else node.append(escaped(piece), flowing && piece in SIGNS ? piece : "");
  });
  return node;
}

// After Back, a browser restores the controls late, and without telling.
function followControls(update) {
  addEventListener("pageshow", () => setTimeout(update));
  update();
}

function fill(target, children) {
  const fragment = new DocumentFragment();
  for (const child of children) fragment.append(child);
  target.replaceChildren(fragment);
}
