"""A hash of the source that computes a result, so that an edit invalidates cached values."""

import ast
import hashlib
from collections.abc import Iterator
from functools import cache
from importlib.util import resolve_name
from pathlib import Path

SOURCE_ROOT = Path(__file__).parents[1]
# Modules that store or report results, and never change a value.
_IGNORED_MODULES = (
    "helpers.cache",
    "helpers.errors",
    "helpers.files",
    "helpers.progress",
    "helpers.retry",
    "improbable_book.paths",
    "improbable_book.provenance",
    "improbable_book.stored_runs",
    "improbable_book.sweeps",
)
_NODES_WITH_DOCSTRINGS = (ast.Module, ast.ClassDef, ast.FunctionDef)


def hash_source(module: str) -> str:
    """Return a hash of `module` and of its transitive imports from its own package and `helpers`.

    Comments, docstrings and formatting do not affect the hash.
    """
    packages = {"helpers", module.partition(".")[0]}
    visited: set[str] = set()
    pending = {module}
    while pending:
        visited |= pending
        pending = {other for name in pending for other in _iter_imports(name, packages)} - visited
    syntax_trees = (_parse_module(name)[0] for name in sorted(visited))
    return hashlib.sha256("".join(syntax_trees).encode()).hexdigest()


def _get_source_path(module: str) -> Path:
    path = SOURCE_ROOT.joinpath(*module.split("."))
    return path / "__init__.pyi" if path.is_dir() else path.with_suffix(".py")


@cache
def _parse_module(module: str) -> tuple[str, list[tuple[str, str]]]:
    """Return the syntax tree of `module` as text, and the (module, name) pairs that it imports."""
    tree, imports = ast.parse(_get_source_path(module).read_bytes()), []
    for node in ast.walk(tree):
        if isinstance(node, ast.ImportFrom):
            source = resolve_name("." * node.level + (node.module or ""), module)
            imports += [(source, alias.name) for alias in node.names]
        elif isinstance(node, _NODES_WITH_DOCSTRINGS) and ast.get_docstring(node, clean=False):
            del node.body[0]
    return ast.dump(tree, annotate_fields=False), imports


def _iter_imports(module: str, packages: set[str]) -> Iterator[str]:
    for source, name in _parse_module(module)[1]:
        if source.partition(".")[0] in packages:
            defining_module = _find_defining_module(source, name)
            if defining_module not in _IGNORED_MODULES:
                yield defining_module


def _find_defining_module(module: str, name: str) -> str:
    """Return the module that defines `name`, following the re-exports of a package's stub."""
    if _get_source_path(module).suffix == ".py":
        return module
    if _get_source_path(f"{module}.{name}").exists():
        return f"{module}.{name}"
    sources = (source for source, exported in _parse_module(module)[1] if exported == name)
    return _find_defining_module(next(sources), name)
