"""Showing what tokenizers do: figures, tables, the report's page and the playground."""
