# tokenflow:english-32k. `python -m benchmarks.make_vocabularies` gathers the text and runs this.
algorithm: distilled
vocab_size: 32_768
max_words: 3 # longer phrases belong to the sources, not to the language
max_token_length: 24
