"""Other tools' tokenizer files, in and out. Ids stay as they are, or the file is refused."""

# What `export` writes. Each module has `files(spec, force)`, with the main file last.
FORMATS = {"hf": "tokenizer_json", "tiktoken": "ranks", "gpt2": "gpt2", "batchbpe": "batchbpe"}
