# Many languages, exportable to Hugging Face. Each gets tokens by its share of the sample.
inputs: out/corpus
output: out/multilingual
algorithm: distilled
vocab_size: 128_000
sample: 500MB # a large vocabulary needs more text, and about 4 GB of memory for this much
