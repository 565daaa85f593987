"""The pages are written for GitHub's Markdown. This hook gives MkDocs its own dialect."""

import re


def on_page_markdown(markdown, **_):
    # Only the tests read this word, and MkDocs would not see a fence.
    markdown = re.sub(r"(?m)^(```\w+) illustrative$", r"\1", markdown)
    # MkDocs draws no diagrams. The text beside each one says the same.
    markdown = re.sub(r"(?ms)^```mermaid$.+?^```$", "", markdown)
    # The site holds no other file of the repository.
    markdown = re.sub(r"\[([^]]+)\]\(\.\./[^)]+\)", r"\1", markdown)
    # In a table, GitHub needs a backslash before a bar in code. MkDocs would print it.
    return re.sub(r"(?m)^\|.+", lambda row: re.sub(r"`[^`]+`", unescaped, row[0]), markdown)


def unescaped(code):
    return code[0].replace(r"\|", "|")
