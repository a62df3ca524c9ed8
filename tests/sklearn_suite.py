"""Run the installed scikit-learn's own tests of RidgeCV and RidgeClassifierCV on ours.

    python tests/sklearn_suite.py [pytest's options]

Those that must fail are reported as xfailed, with the reason.
"""

import inspect
import os
import re
import sys
from pathlib import Path

import pytest
import sklearn
from sklearn import linear_model

import loocore.sklearn

ROOT = Path(sklearn.__file__).parent
FILES = [
    "linear_model/tests/test_ridge.py",
    "linear_model/tests/test_common.py",
    "tests/test_metaestimators_metadata_routing.py",
    "impute/tests/test_impute.py",
]
NAMES = ["RidgeCV", "RidgeClassifierCV"]
DIFFERENCES = {
    r"test_ridgecv_alphas_zero\[.*None": "a penalty of 0 is allowed",
    r"test_ridgecv_alphas_validation\[.*ValueError": "the message says >= 0.0, not > 0.0",
}


def mentions_ours(value):
    """In a function's body, or in the print of anything else."""
    text = inspect.getsource(value).partition("def ")[2] if inspect.isfunction(value) else repr(value)
    return any(re.search(rf"\b{name}\b", text) for name in NAMES)


def uses_ours(item):
    params = item.callspec.params if hasattr(item, "callspec") else {}
    if params.get("solver", "ridgecv") != "ridgecv":
        return False
    return any(map(mentions_ours, [item.function, *params.values()]))


class Selection:
    def pytest_collection_modifyitems(self, items):
        items[:] = filter(uses_ours, items)
        for item in items:
            for pattern, reason in DIFFERENCES.items():
                if re.match(pattern, item.name):
                    item.add_marker(pytest.mark.xfail(reason=reason, strict=True))


if __name__ == "__main__":
    for module in linear_model, linear_model._ridge:
        for name in NAMES:
            setattr(module, name, getattr(loocore.sklearn, name))
    sys.dont_write_bytecode = True  # with no cache either, scikit-learn's folder stays as it is
    options = ["-q", "-rf", "-p", "no:cacheprovider", "-c", os.devnull, f"--rootdir={ROOT}"]
    sys.exit(pytest.main([*options, *sys.argv[1:], *(str(ROOT / file) for file in FILES)], [Selection()]))
