# tokenflow:code-32k. `python -m benchmarks.make_vocabularies` gathers the text and runs this.
algorithm: distilled
vocab_size: 32_768
max_words: 2 # longer phrases belong to the projects, not to their languages
max_token_length: 32
special_tokens: ["<|endoftext|>", "<|fim_prefix|>", "<|fim_middle|>", "<|fim_suffix|>"]
