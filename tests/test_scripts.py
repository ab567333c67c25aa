"""The benchmarks take hours, so their calls into the package are checked without running them."""

import ast
import importlib
import inspect
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
SCRIPTS = sorted(
    path for folder in ("benchmarks", "reproduction") for path in (ROOT / folder).glob("*.py")
)


def imported_names(tree):
    return {
        alias.asname or alias.name: getattr(importlib.import_module(node.module), alias.name, None)
        or importlib.import_module(f"{node.module}.{alias.name}")
        for node in ast.walk(tree)
        if isinstance(node, ast.ImportFrom) and node.module.split(".")[0] == "attrveil"
        for alias in node.names
    }


def wrong_calls(source):
    tree = ast.parse(source)
    names = imported_names(tree)
    for call in (node for node in ast.walk(tree) if isinstance(node, ast.Call)):
        called = names.get(getattr(call.func, "id", None))
        if called is None or (inspect.isclass(called) and issubclass(called, Exception)):
            continue
        positional = [argument for argument in call.args if not isinstance(argument, ast.Starred)]
        keywords = {keyword.arg: None for keyword in call.keywords if keyword.arg}
        is_whole = len(positional) + len(keywords) == len(call.args) + len(call.keywords)
        signature = inspect.signature(called)
        try:
            (signature.bind if is_whole else signature.bind_partial)(*positional, **keywords)
        except TypeError as error:
            yield f"line {call.lineno}: {error}"


@pytest.mark.parametrize("script", SCRIPTS, ids=lambda path: path.name)
def test_each_call_into_the_package_fits_its_signature(script):
    assert list(wrong_calls(script.read_text(encoding="utf-8"))) == []


def test_an_argument_that_is_gone_or_missing_is_noticed():
    source = "from attrveil.core.atomic import file_sha256\nfile_sha256(1, seed=0)\nfile_sha256()"
    assert len(list(wrong_calls(source))) == 2
