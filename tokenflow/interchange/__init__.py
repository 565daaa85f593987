"""Other tools' tokenizer files, in and out. Ids stay as they are, or the file is refused."""
