"""The rules of docs/architecture.md."""

import ast
import graphlib
import re

from tests.helpers import ROOT

MODULES = {
    ".".join(path.relative_to(ROOT).with_suffix("").parts): ast.parse(path.read_text())
    for package in ("fastsim", "learners")
    for path in (ROOT / package).rglob("*.py")
}
# The registries list the probes, and load_recipe's overloads give type checkers the class of each built-in recipe.
LISTS_OF_PROBES = "fastsim.probes.registry", "fastsim.probes.loading", "learners.registry"
PROBE_FOLDER = re.compile(r"\.(forest|global_signal)\b")


def imports(tree):
    """The modules that it names anywhere, also in a function or only for types."""
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield node.module
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


IMPORTS = {name: set(imports(tree)) & MODULES.keys() for name, tree in MODULES.items()}


def test_no_modules_import_each_other_in_a_circle():
    assert set(graphlib.TopologicalSorter(IMPORTS).static_order()) == MODULES.keys()


def test_the_generator_imports_neither_the_learners_nor_torch():
    for name, tree in MODULES.items():
        packages = {module.partition(".")[0] for module in imports(tree)}
        assert name.startswith("learners") or not packages & {"learners", "torch"}, name


def test_only_a_probes_own_folders_import_from_them():
    for name in IMPORTS.keys() - LISTS_OF_PROBES:
        assert set(PROBE_FOLDER.findall(" ".join(IMPORTS[name]))) <= set(PROBE_FOLDER.findall(name)), name


def test_shared_code_names_no_probe():
    for name, tree in MODULES.items():
        if not (PROBE_FOLDER.search(name) or name in LISTS_OF_PROBES):
            texts = {node.value for node in ast.walk(tree) if isinstance(node, ast.Constant)}
            assert not texts & {"global", "forest", "x_hi", "log_fx"}, name
