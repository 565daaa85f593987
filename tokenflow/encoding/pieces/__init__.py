"""Encoders for the published tokenizers that work on characters. They take only UTF-8."""
