import json

import pytest

from loocore.core.extras import require


def test_an_installed_module_is_returned():
    assert require("json", "plot") is json


def test_a_missing_package_gives_the_install_command():
    with pytest.raises(ModuleNotFoundError, match=r'pip install "\.\[plot\]"'):
        require("absent_package.pyplot", "plot")


def test_a_broken_package_keeps_its_own_error(tmp_path, monkeypatch):
    (tmp_path / "broken_package.py").write_text("import absent_dependency")
    monkeypatch.syspath_prepend(tmp_path)
    with pytest.raises(ModuleNotFoundError, match="No module named 'absent_dependency'"):
        require("broken_package", "plot")
