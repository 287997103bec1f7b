"""The examples in the manual and the docstrings, and the installed command."""

import doctest
import re
import runpy
import subprocess
import sys
from pathlib import Path

import miniptx

MANUAL = Path(__file__).parents[2] / "docs" / "python.md"


def test_sessions():
    pages = [MANUAL, MANUAL.with_name("dask.md"), MANUAL.parents[1] / "README.md"]
    outcomes = [doctest.testfile(str(page), module_relative=False, encoding="utf-8") for page in pages]
    for outcome in [*outcomes, doctest.testmod(miniptx)]:
        assert outcome.attempted and not outcome.failed


def test_the_script(tmp_path):
    (script,) = re.findall(r"```python\n(.*?)```", MANUAL.read_text(encoding="utf-8"), re.DOTALL)
    (tmp_path / "example.py").write_text(script, encoding="utf-8")
    assert runpy.run_path(str(tmp_path / "example.py"))["angles"].shape == (1000,)


def test_the_command():
    def run(*arguments):
        return subprocess.run([sys.executable, "-m", "miniptx", *arguments], capture_output=True, text=True)

    assert run("eval", "x * 7", "x=6").stdout.strip() == "42"
    assert run("eval", "7 // x", "x=0").returncode == 101
