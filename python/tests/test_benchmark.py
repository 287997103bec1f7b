"""The benchmark program runs, and would notice a wrong answer. Nothing here looks at a time."""

import os
import sys
from pathlib import Path

import numpy as np
import pytest

import miniptx
from bench import machines
from bench.__main__ import main

QUICKLY = ["--shrink", "128", "--repeats", "1"]


@pytest.fixture(autouse=True)
def no_waiting(monkeypatch):
    monkeypatch.setattr(machines, "BATCH_SECONDS", 1e-9)
    monkeypatch.setattr(machines.Cpu, "rest", lambda _: None)
    monkeypatch.setattr(os, "environ", dict(os.environ))


def test_every_suite_has_a_checked_figure_in_every_row(capsys):
    assert main(["throughput,functions,first,overhead,huge", "--peers", "numpy,numexpr", *QUICKLY]) == 0
    printed = capsys.readouterr()
    assert printed.err == ""
    assert all(f"| {name} | " in printed.out for name in ["scale", "dense_relu", "erfc", "`(x >> 1) + 1`"])


def test_the_field_formulas_are_right_in_every_variant_and_interface(capsys):
    variants = ["--variants", "100,10k,f64,f16,bf16,i64,fortran,strided"]
    assert main(["fields", "--peers", "miniptx", *variants, "--shrink", "64", "--repeats", "1"]) == 0
    command = ["--command", str(Path(sys.executable).with_name("miniptx"))]
    assert main(["interfaces", "--workloads", "adam", *command, *QUICKLY]) == 0
    printed = capsys.readouterr()
    assert printed.err == ""
    assert printed.out.count("| adam | ") == 7


def test_one_wrong_element_is_no_figure(monkeypatch, capsys):
    def wrong_at_the_end(x):
        result = x * np.float32(5)
        result[-1] += 0.01
        return result

    monkeypatch.setattr(miniptx, "compile", lambda text, fast_math: wrong_at_the_end)
    assert main(["--workloads", "scale", "--peers", "numpy", *QUICKLY]) == 1
    printed = capsys.readouterr()
    assert "| scale | failed | " in printed.out
    assert "1 of 131072 elements differ" in printed.err
