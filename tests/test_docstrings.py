"""Every public callable says what it takes and returns, and has an example that runs."""

import doctest
import importlib
import inspect
import re

import matplotlib
import pytest

MODULES = ["", ".models", ".laws", ".bounds", ".stability", ".studies", ".sklearn"]


def public_callables():
    """Each exported function and class, and each public method where loocore first defines it."""
    found = {}
    for module in (importlib.import_module(f"loocore{name}") for name in MODULES):
        for exported in filter(callable, (getattr(module, name) for name in module.__all__)):
            found[exported.__module__, exported.__qualname__] = exported
            ours = [
                kind for kind in getattr(exported, "__mro__", []) if kind.__module__.startswith("loocore")
            ]
            methods = {name: vars(kind)[name] for kind in ours for name in vars(kind) if name[0] != "_"}
            for method in (getattr(member, "__func__", member) for member in methods.values()):
                if inspect.isfunction(method) and method.__module__.startswith("loocore"):
                    found[method.__module__, method.__qualname__] = method
    return {f"{module}.{name}": value for (module, name), value in found.items()}


PUBLIC = public_callables()


def section(text, title):
    found = re.search(rf"(?ms)^{title}\n-+\n(.*?)(?=^\w[\w ]*\n-{{4,}}\n|\Z)", text)
    return found[1] if found else ""


@pytest.mark.parametrize("name", PUBLIC)
def test_parameters_and_returns_are_described(name):
    thing, text = PUBLIC[name], inspect.getdoc(PUBLIC[name]) or ""
    if inspect.isclass(thing) and (issubclass(thing, Exception) or section(text, "Attributes")):
        made_by_users = bool(section(text, "Parameters"))  # a result has attributes instead
    else:
        made_by_users = True
    signature = inspect.signature(thing) if made_by_users else inspect.Signature()
    headings = re.findall(r"(?m)^(\S[^:\n]*) : \S", section(text, "Parameters"))
    described = {word.lstrip("*") for heading in headings for word in heading.split(", ")}
    assert described == set(signature.parameters) - {"self", "cls"}
    if inspect.isfunction(thing) and signature.return_annotation not in (None, "None"):
        assert section(text, "Returns")


@pytest.mark.parametrize("name", PUBLIC)
def test_the_example_runs(name, tmp_path, monkeypatch):
    matplotlib.use("Agg")
    monkeypatch.chdir(tmp_path)
    examples = section(inspect.getdoc(PUBLIC[name]) or "", "Examples")
    test = doctest.DocTestParser().get_doctest(examples, {}, name, None, None)
    outcome = doctest.DocTestRunner(optionflags=doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE).run(test)
    assert outcome.attempted and not outcome.failed
