"""What `dir()` shows of each public module is meant to be there, and says what it is."""

import importlib
import inspect

import pytest

from support.project import source_files

NAMES = sorted(
    ".".join(path.with_suffix("").parts).removesuffix(".__init__")
    for path in source_files()
    if path.suffix == ".py"
)
PUBLIC = [name for name in NAMES if "._" not in name and ".examples" not in name]


def members(module):
    """Those with public names, apart from its own submodules."""
    found = {name: getattr(module, name) for name in dir(module) if not name.startswith("_")}
    return {name: each for name, each in found.items() if f"{module.__name__}.{name}" not in NAMES}


def is_ours(thing):
    return thing.__module__.startswith("singe")


@pytest.mark.parametrize("name", PUBLIC)
def test_no_name_is_public_by_accident(name):
    module = importlib.import_module(name)
    found = members(module)
    if hasattr(module, "__all__"):
        assert set(found) <= set(module.__all__) <= set(dir(module))
    else:  # it gathers the `__all__` of private modules
        assert not any(map(inspect.ismodule, found.values()))
        foreign = {key for key, each in found.items() if callable(each) and not is_ours(each)}
        assert foreign <= {"dtype"}


@pytest.mark.parametrize("name", PUBLIC)
def test_modules_functions_and_classes_have_docstrings(name):
    module = importlib.import_module(name)
    assert module.__doc__
    assert not [key for key, each in members(module).items() if callable(each) and not each.__doc__]
