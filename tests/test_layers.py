"""Structural rules that import-linter cannot check: package stubs, and the notebooks' calls."""

import ast
import importlib
import inspect
import pkgutil
import symtable

import jupytext
import pytest

from improbable_book.paths import ROOT
from improbable_book.site.execute import NOTEBOOKS_DIRECTORY, list_chapters

LAZY_PACKAGES = [
    ".".join(path.parent.relative_to(ROOT / "src").parts)
    for path in sorted((ROOT / "src").rglob("__init__.pyi"))
]
PACKAGES = ("helpers", "improbable_book")
STORING_MODULES = ("improbable_book.experiments", "improbable_book.stored_runs")


def parse_code_cells(chapter):
    cells = jupytext.read(NOTEBOOKS_DIRECTORY / f"{chapter}.py").cells
    return [
        (ast.parse(c.source), c.metadata.get("tags", [])) for c in cells if c.cell_type == "code"
    ]


@pytest.mark.parametrize("package_name", LAZY_PACKAGES)
def test_stub_names_load_and_no_module_shadows_them(package_name):
    package = importlib.import_module(package_name)
    assert all(getattr(package, name) is not None for name in package.__all__)
    assert not {module.name for module in pkgutil.iter_modules(package.__path__)} & {
        *package.__all__
    }


@pytest.mark.parametrize("chapter", list_chapters())
def test_notebook_passes_no_function_of_its_own_to_an_experiment(chapter):
    """An experiment may return a stored run, which would ignore an edit to that function."""
    nodes = [node for tree, _ in parse_code_cells(chapter) for node in ast.walk(tree)]
    functions = {node.name for node in nodes if isinstance(node, ast.FunctionDef)}
    imports = (n for n in nodes if isinstance(n, ast.ImportFrom))
    experiments = {a.name for n in imports if n.module.startswith(STORING_MODULES) for a in n.names}

    def is_experiment_call(node):
        return isinstance(node, ast.Call) and ast.unparse(node.func).split(".")[0] in experiments

    assignments = (n for n in nodes if isinstance(n, ast.Assign) and is_experiment_call(n.value))
    for assignment in assignments:
        if ast.unparse(assignment.value.func)[0].isupper():  # an instance of an experiment class
            experiments.add(ast.unparse(assignment.targets[0]))
    for call in filter(is_experiment_call, nodes):
        for argument in [*call.args, *(keyword.value for keyword in call.keywords)]:
            assert not isinstance(argument, ast.Lambda), ast.unparse(call)
            assert ast.unparse(argument) not in functions, ast.unparse(call)


@pytest.mark.parametrize("chapter", list_chapters())
def test_notebook_passes_cache_to_every_function_that_takes_it(chapter):
    """Otherwise the chapter's `recompute` would read cached results."""
    nodes = [node for tree, _ in parse_code_cells(chapter) for node in ast.walk(tree)]
    imported = {
        alias.name: getattr(importlib.import_module(node.module), alias.name, None)
        for node in nodes
        if isinstance(node, ast.ImportFrom) and node.module.startswith(PACKAGES)
        for alias in node.names
    }
    for call in (node for node in nodes if isinstance(node, ast.Call)):
        function = imported.get(ast.unparse(call.func))
        if inspect.isfunction(function) and "cache" in inspect.signature(function).parameters:
            assert "cache" in ast.unparse(call), ast.unparse(call)


def find_globals(tree):
    """Return the globals that a cell reads without assigning them, and those that it assigns."""
    top = symtable.symtable(ast.unparse(tree), "cell", "exec")
    assigned = {s.get_name() for s in top.get_symbols() if s.is_assigned() or s.is_imported()}
    tables, read = [top], set()
    while tables:
        table = tables.pop()
        tables += table.get_children()
        read |= {s.get_name() for s in table.get_symbols() if s.is_referenced() and s.is_global()}
    return read - assigned, assigned


@pytest.mark.parametrize("chapter", list_chapters())
def test_no_result_depends_on_a_folded_cell(chapter):
    """The first four cells are the set-up, and the last writes the results."""
    cells, folded = parse_code_cells(chapter)[4:], set()
    for number, (tree, tags) in enumerate(cells, start=1):
        read, assigned = find_globals(tree)
        if {"hide-input", "remove-input"} & {*tags} and number < len(cells):
            folded |= assigned
        else:
            assert not read & folded
            folded -= assigned
