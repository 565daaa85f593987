# The fewest tokens for English prose. Without capcode it would export to Hugging Face too.
inputs: out/corpus
output: out/english
algorithm: distilled
vocab_size: 32_768
capcode: true
