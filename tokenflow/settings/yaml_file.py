"""YAML files, as people save them."""

import json
import re
from typing import Any

import yaml

from tokenflow import storage
from tokenflow.errors import DataError, UsageError

_MAX_BYTES = 16 << 20
_MAX_VALUES = 1_000_000
_TAG = "tag:yaml.org,2002:"


class _Loader(yaml.SafeLoader):
    """Refuses repeated keys, and leaves as text what YAML 1.1 would misread: 010, 1:30, dates."""

    def resolve(self, kind: Any, value: Any, implicit: Any) -> str:
        tag = super().resolve(kind, value, implicit)
        name = tag.removeprefix(_TAG)
        misread = name in ("int", "float") and re.match(r"[-+]?0[^.]|.*:|.{100}", value)
        return f"{_TAG}str" if misread or name in ("timestamp", "value") else tag

    def compose_scalar_node(self, anchor: Any) -> yaml.ScalarNode:
        """In a comment, the encoding cannot matter. In a token or a path, a guess would do harm."""
        node = super().compose_scalar_node(anchor)
        if "\ufffd" in self.buffer[node.start_mark.index : node.end_mark.index]:
            problem = 'this is not UTF-8. Save the file as UTF-8, and write U+FFFD as "\\uFFFD"'
            raise yaml.MarkedYAMLError(None, None, problem, node.start_mark)
        return node

    def compose_mapping_node(self, anchor: Any) -> yaml.MappingNode:
        node, seen = super().compose_mapping_node(anchor), set()
        for key, _ in node.value:
            if isinstance(key, yaml.ScalarNode):
                if key.value in seen:
                    problem = f"{key.value} is set twice"
                    raise yaml.MarkedYAMLError(None, None, problem, key.start_mark)
                seen.add(key.value)
                if key.tag == f"{_TAG}bool":  # a source named `no` is Norwegian
                    key.tag = f"{_TAG}str"
        return node


def load(path: storage.Location) -> dict[str, Any]:
    """The settings in a file, not yet validated."""
    text = _read(path)
    try:
        loader = _Loader(text)
        nodes = []
        while loader.check_node():
            nodes.append(loader.get_node())
        check_size(nodes)
        documents = [value for value in map(loader.construct_document, nodes) if value is not None]
    except yaml.MarkedYAMLError as error:
        raise UsageError(f"{path}, {_explain(error)}") from None
    except yaml.reader.ReaderError as error:
        line = text.count("\n", 0, error.position) + 1
        raise UsageError(f"{path}, line {line}: YAML cannot hold this character.") from None
    except RecursionError:
        raise UsageError(f"{path} is not valid YAML: it is nested too deeply.") from None
    except (ValueError, LookupError, AttributeError) as error:
        # PyYAML lets these escape, for values that do not fit their !!tag.
        raise UsageError(f"{path} is not valid YAML: {str(error).rstrip('.')}.") from None
    if len(documents) != 1 or not isinstance(documents[0], dict):
        raise UsageError(f"{path} must hold one set of settings, each as `name: value`.")
    return {str(key): value for key, value in documents[0].items()}


def _read(path: storage.Location) -> str:
    try:
        with storage.open_binary(storage.absolute(path)) as file:
            data = file.read(_MAX_BYTES + 1)
    except IsADirectoryError:
        raise DataError(f"{path} is a folder. Name a YAML file of settings.") from None
    except OSError as error:
        raise DataError(f"Cannot read {path}: {error.strerror or 'no such file'}.") from None
    if len(data) > _MAX_BYTES:
        raise UsageError(f"{path} is too large to be a configuration: over 16 MiB.")
    return data.decode(json.detect_encoding(data), "replace")


def check_size(nodes: list[Any]) -> None:
    """A few lines of aliases can stand for billions of values."""
    waiting = list(nodes)
    for node in waiting:
        if isinstance(node, yaml.MappingNode):
            waiting += [child for pair in node.value for child in pair]
        elif isinstance(node, yaml.SequenceNode):
            waiting += node.value
        if len(waiting) > _MAX_VALUES:
            raise ValueError(f"its aliases stand for more than {_MAX_VALUES:,} values")


def _explain(error: yaml.MarkedYAMLError) -> str:
    mark = error.problem_mark or error.context_mark
    problem, context = error.problem or "", error.context or ""
    if "'\\t'" in problem:
        problem = "YAML takes no tabs here; use spaces"
    elif "alias" in context + problem:
        problem = "a value that begins with * needs quotes"
    elif "double-quoted" in context and "escape" in problem:
        problem = "a value with backslashes needs 'single quotes'"
    elif context.startswith("while scanning") and error.context_mark:
        mark, problem = error.context_mark, f"{context}, {problem}"
    return f"line {mark.line + 1 if mark else 1}: {problem}."
