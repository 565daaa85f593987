"""Imports point one way, and never round a circle. Those inside functions count too."""

import ast
import subprocess
import sys
from graphlib import TopologicalSorter

from tests.conftest import ROOT
from tokenflow.settings.training import ALGORITHM_NAMES

# Lowest first. Each may import only from itself and those before it.
LAYERS = [
    *("errors", "console", "machine", "child", "spill", "kernels", "ragged", "storage", "rules"),
    *("settings", "chunks", "vocabulary", "chats"),
    *("sources", "counts", "encoding", "interchange", "tokenizer", "algorithms"),
    *("training", "adapting", "shards", "loader", "report"),
    *("transforms", "pipelines", "cli", "compat", "__main__"),
]
MAY_IMPORT = {"apache_beam": {"pipelines", "transforms"}, "numba": {"kernels"}}


def modules():
    for top in ("tokenflow", "pipelines", "transforms"):
        for path in (ROOT / top).rglob("*.py"):
            parts = path.resolve().relative_to(ROOT.resolve()).with_suffix("").parts
            inside = parts[parts[0] == "tokenflow" :]
            name = ".".join(["tokenflow", *inside]).removesuffix(".__init__")
            yield name, ast.parse(path.read_text(encoding="utf-8"))


MODULES = dict(modules())


def imports(tree):
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert not node.level
            names = (f"{node.module}.{alias.name}" for alias in node.names)
            yield from (name if name in MODULES else node.module for name in names)


def layer(name):
    """The package itself offers every layer's names, so it is above them all."""
    return LAYERS.index(name.split(".")[1]) if "." in name else len(LAYERS)


def test_imports_point_one_way():
    assert {layer(name) for name in MODULES} == set(range(len(LAYERS) + 1))
    wrong = [
        (name, imported)
        for name, tree in MODULES.items()
        for imported in imports(tree)
        if imported in MODULES and layer(imported) > layer(name)
    ]
    assert not wrong


def test_no_files_import_each_other_in_a_circle():
    graph = {name: set(imports(tree)) & set(MODULES) for name, tree in MODULES.items()}
    assert len(list(TopologicalSorter(graph).static_order())) == len(MODULES)


def test_beam_and_numba_keep_to_their_layers():
    for name, tree in MODULES.items():
        for library in {imported.split(".")[0] for imported in imports(tree)} & set(MAY_IMPORT):
            assert LAYERS[layer(name)] in MAY_IMPORT[library], name
    code = "import sys, tokenflow; print(*{'apache_beam', 'numba'} & set(sys.modules))"
    assert not subprocess.check_output([sys.executable, "-c", code], cwd=ROOT).strip()


def test_only_algorithms_know_an_algorithm_by_its_name():
    def names_one(node):
        parts = list(ast.walk(node))
        words = {getattr(part, "attr", getattr(part, "id", "")) for part in parts}
        has_name = any(getattr(part, "value", None) in ALGORITHM_NAMES for part in parts)
        has_table = any(getattr(part, "id", "").isupper() for part in parts)
        return "algorithm" in words and (has_name or has_table)

    found = {
        name
        for name, tree in MODULES.items()
        for node in ast.walk(tree)
        if isinstance(node, ast.Compare | ast.Subscript | ast.Match) and names_one(node)
    }
    outside = {name for name in found if not name.startswith("tokenflow.algorithms")}
    assert outside == {"tokenflow.vocabulary.shrink"}  # which reads the label of a saved file
