"""Imports point one way: cli → pipelines → transforms → core → kernels."""

import ast
from pathlib import Path

ROOT = Path(__file__).parent.parent
LAYERS = ["cli", "pipelines", "transforms", "core", "kernels"]
MAY_IMPORT = {"apache_beam": {"pipelines", "transforms"}, "numba": {"kernels"}}


def layer(names):
    return next((name for name in names[:2] if name in LAYERS), "core")


def imports(path):
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name.split(".") for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from ([*node.module.split("."), alias.name] for alias in node.names)


def test_imports_point_one_way():
    files = {
        p.resolve()
        for top in ("tokenflow", "pipelines", "transforms")
        for p in (ROOT / top).rglob("*.py")
    }
    entrances = {ROOT.resolve() / "tokenflow" / name for name in ("__init__.py", "__main__.py")}
    assert entrances < files
    for path in files - entrances:
        own = layer(path.relative_to(ROOT.resolve()).parts)
        for name in imports(path):
            assert own in MAY_IMPORT.get(name[0], LAYERS), (path, name)
            if name[0] == "tokenflow":
                assert LAYERS.index(layer(name)) >= LAYERS.index(own), (path, name)
