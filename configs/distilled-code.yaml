# Source code. Capcode lets parseHeader, PARSE_HEADER and parse_header share their tokens.
inputs: out/corpus
output: out/code
algorithm: distilled
vocab_size: 49_152
capcode: true
digits: single # so that no number is merged with the code around it
max_words: 4 # or licence headers would become a few very long tokens
special_tokens: ["<|endoftext|>", "<|fim_prefix|>", "<|fim_middle|>", "<|fim_suffix|>"]
