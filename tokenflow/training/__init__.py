"""All that surrounds an algorithm: checks, the stop list, special tokens, extending."""
