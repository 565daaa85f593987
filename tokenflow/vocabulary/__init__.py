"""A tokenizer as plain data."""

from tokenflow.vocabulary.tokens import AddedToken, Vocabulary

__all__ = ["AddedToken", "Vocabulary"]
