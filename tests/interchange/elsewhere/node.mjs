// Usage: node node.mjs tokenizer.json < texts.json
import { readFileSync } from "node:fs";
import { Tokenizer } from "tokenizers";

const tokenizer = Tokenizer.fromFile(process.argv[2]);
const encodings = await tokenizer.encodeBatch(JSON.parse(readFileSync(0, "utf8")));
const ids = encodings.map((encoding) => encoding.getIds());
console.log(JSON.stringify({ ids, texts: await tokenizer.decodeBatch(ids, false) }));
