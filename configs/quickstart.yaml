# Train a tokenizer and write shards, from the text that `make demo` gathers.
inputs: out/corpus
output: out/demo
vocab_size: 16_384
