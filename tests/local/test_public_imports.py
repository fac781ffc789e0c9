"""`avsr init` copies local/, so its scripts must survive a refactoring of avsr's modules."""

import ast
import importlib

import pytest

from tests.recipes.running import ROOT

# fit_lip_models.py is a maintainer's tool, which no recipe runs.
SCRIPTS = sorted(path for path in ROOT.glob("local/**/*.py") if path.stem != "fit_lip_models")


@pytest.mark.parametrize("script", SCRIPTS, ids=lambda path: path.stem)
def test_local_script_imports_only_public_names(script):
    for node in ast.walk(ast.parse(script.read_bytes())):
        if isinstance(node, ast.ImportFrom) and node.module.startswith("avsr"):
            module = importlib.import_module(node.module)
            public_names = ["options"] if node.module == "avsr.cli" else module.__all__
            assert {alias.name for alias in node.names} <= set(public_names), node.module
