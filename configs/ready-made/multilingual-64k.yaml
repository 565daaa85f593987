# tokenflow:multilingual-64k. `python -m benchmarks.make_vocabularies` gathers the text and runs this.
algorithm: distilled
vocab_size: 65_536
max_words: 2
max_token_length: 15 # five Chinese characters; longer tokens belong to the sources
min_occurrences: 20
