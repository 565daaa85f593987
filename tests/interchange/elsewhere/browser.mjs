// Usage: node browser.mjs tokenizer.json < texts.json
import { readFileSync } from "node:fs";
import { Tokenizer } from "@huggingface/tokenizers";

const json = JSON.parse(readFileSync(process.argv[2], "utf8"));
// This library has ByteLevel only as a pre-tokenizer, and a distilled export has it as a normalizer.
if (!json.pre_tokenizer) {
  json.normalizer.normalizers.pop();
  json.pre_tokenizer = json.decoder;
}
const tokenizer = new Tokenizer(json, {});
const ids = JSON.parse(readFileSync(0, "utf8")).map((text) => tokenizer.encode(text).ids);
const options = { clean_up_tokenization_spaces: false };
const texts = ids.map((row) => (row.length ? tokenizer.decode(row, options) : ""));
console.log(JSON.stringify({ ids, texts }));
