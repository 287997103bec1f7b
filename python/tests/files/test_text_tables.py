"""CSV as programs write it and as people save it."""

import csv
import io
from pathlib import Path

import numpy as np
import pytest

EXAMPLE = Path(__file__).parents[3] / "examples" / "sales.csv"
ROWS = list(csv.reader(EXAMPLE.read_text(encoding="utf-8").splitlines()))
TOTAL = "total = quantity * price * (1 - discount); total"
TOTALS = 'total\n62.1\n51.0\n1062.4915\n""\n75.0\n'


def saved(rows=ROWS, comma=False, **dialect):
    text = io.StringIO()
    cells = [[cell.replace(".", ",") if comma else cell for cell in row] for row in rows]
    csv.writer(text, **{"lineterminator": "\n", **dialect}).writerows(cells)
    return text.getvalue()


def write(text, name="t.csv"):
    Path(name).write_bytes(text if isinstance(text, bytes) else text.encode())
    return name


SAVINGS = {
    "clean": saved(),
    "bom-crlf": "\ufeff" + saved(lineterminator="\r\n"),
    "cr": saved(lineterminator="\r"),
    "no-last-line-break": saved().rstrip(),
    "utf-16-tabs": saved(delimiter="\t").encode("utf-16"),
    "windows-1252": saved().encode("cp1252"),
    "semicolons": saved(delimiter=";"),
    "decimal-commas": saved(comma=True, delimiter=";"),
    "quoted-decimal-commas": saved(comma=True),
    "separator-line": "sep=;\n" + saved(comma=True, delimiter=";"),
    "all-quoted": saved(quoting=csv.QUOTE_ALL).rstrip(),
    "padded": saved([[f" {cell} " for cell in row] for row in ROWS]),
    "blank-lines": "\n" + saved(lineterminator="\n\n") + "  \n",
    "title": "Sales, March\nprice\n\n" + saved(),
    "padded-title": "Sales,,,,\n,,,,\n" + saved(),
    "empty-rows-at-the-end": saved() + ",,,,\n,,,,\n",
    "capitals": saved().upper(),
    "trailing-delimiters": saved(lineterminator=",\n"),
    "thousands": saved().replace("1249.99", '"1,249.99"'),
    "line-break-in-a-cell": saved().replace("Kettle", '"Kettle\n""steel"""'),
    "stray-quote": saved().replace("Kettle", '9" kettle'),
    "na": saved().replace("22,\n", "22,NA\n"),
}


@pytest.mark.parametrize("saving", SAVINGS)
def test_any_saving_gives_the_clean_result(run, saving):
    name = write(SAVINGS[saving])
    assert run(TOTAL, name, "-o", "-") == TOTALS
    run(TOTAL, name, "--append", "-o", name)
    assert run("total", name, "-o", "-") == TOTALS


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("a;b\n1;2\n1,234;3\n", "row 3, column `a`: `1,234` may have a decimal mark or a thousands separator"),
        ("a;b\n1.234;2,5\n", "row 2, column `a`: `1.234` may have"),
        ('a,b\n"1,234",2.5\n', "row 2, column `a`: `1,234` may have"),
        ("a,b\n1,2\n\n$3,4\n", "row 4, column `a`: `$3` is not a number"),
        ("a,b\n1,2\n3\n", "row 3 has 1 of 2 cells, and none for the column `b`"),
        ("a,b\n1,2\n3,4,5\n", "row 3 has 3 cells"),
        ('a,b\n1,"x\n3,4\n', "row 2 opens a quote that is never closed"),
        ("a\n1\n\n2\n", "row 3 is blank"),
        ("a,b\n1,2\na,b\n3,4\n", "row 3, column `a`: `a` is not a number"),
        ("a,b\ntrue,1\n2,1\n", "row 3, column `a`: `2` mixes"),
        ("a,b\n-1,1\n18446744073709551615,1\n", "fit neither i64 nor u64"),
        ("a,a\n1,2\n", "columns 1 and 2 are both named `a`"),
        ("a_,b\n1,2\n", "write `a_`"),
        ("n,a\nx,2\nTotal,2\n", "row 3, column `n`: `Total` seems to begin a row of totals"),
        ("1,2\n3,4\n", "first row holds numbers"),
    ],
)
def test_what_is_unclear_is_refused_by_name(run, text, words):
    assert words in run("a", write(text), status=1)


@pytest.mark.parametrize("line_break", ["\n", "\r\n"])
def test_rows_of_every_length(run, line_break):
    rows = [["note", "x", "more", "y"]] + [["a" * k, str(k), 'b"' * (k % 3), str(-k / 8)] for k in range(1, 200)]
    got = run("x + y", write(saved(rows, lineterminator=line_break)), "-o", "-")
    assert got.split() == ["result", *(str(k * 7 / 8) for k in range(1, 200))]


def test_the_decimal_mark_can_be_given(run):
    name = write("a;b\n1,234;1.234\n")
    assert run("a, b", name, "--decimal", "comma", "-o", "-") == "a,b\n1.234,1234\n"
    assert run("a, b", name, "--decimal", "point", "-o", "-") == "a,b\n1234,1.234\n"


def test_kept_columns_keep_their_bytes(run):
    name = write('\ufeffcode;" note";a\r\n007;"=x;""y""";1,50\r\n')
    run("b = a * 3; b", name, "--append", "-o", name)
    assert Path(name).read_bytes().decode() == '\ufeffcode;" note";a;b\r\n007;"=x;""y""";1,50;4,5\r\n'
    assert "already has a column `a`" in run("a", name, "--append", status=1)


def test_our_text_is_no_spreadsheet_formula(run):
    assert run("`=cmd(1,2)` = -a; `=cmd(1,2)`", write("a\n1\n"), "-o", "-") == '"\'=cmd(1,2)"\n-1\n'


def test_numbers_round_trip_across_many_parts(run):
    rng = np.random.default_rng(1)
    floats = rng.integers(2**64, size=120_000, dtype="u8").view("f8")
    floats[:5] = [-0.0, np.inf, np.nan, 5e-324, 1e22]
    arrays = {"f": floats, "i": floats.view("i8"), "u": floats.view("u8"), "t": floats > 0}
    np.savez("in.npz", **arrays)
    run("f, i, u, t", *(f"{name}=in.npz:{name}" for name in arrays), "-o", "t.tsv")
    run("f, i, u, t", "t.tsv", "-o", "out.npz")
    for name, want in arrays.items():
        got = np.load("out.npz")[name]
        assert got.dtype == want.dtype
        assert np.array_equal(got, want, equal_nan=True)
    assert np.signbit(np.load("out.npz")["f"][0])


def test_a_late_float_or_gap_changes_the_whole_column(run):
    note = '"' + "two\nlines " * 50 + '"'
    name = write("a,b,note\n" + f"3,1,{note}\n" * 10_000 + "0.5,,\n")
    assert run("sum(a), sum(b), sum(isnan(b))", name) == "30000.5\n10000\n1\n"


def test_a_file_without_a_key_is_a_vector_or_a_matrix(run):
    assert run("x", "x=" + write("1,2.5\n3,\n")) == "[[1.  2.5]\n [3.   --]]\n"
    assert run("x", "x=" + write("price\n1,5\n2\n")) == "[1.5 2. ]\n"
    assert run("x", "x=" + write("1,2\n3,4\n"), "-o", "-") == "x_0,x_1\n1,2\n3,4\n"


@pytest.mark.parametrize(
    ("formula", "printed"),
    [
        ("a + b", "[-- -- 11  6]"),
        ("a // b, b // a", "[-- --  0  2] [-- --  1  0]"),
        ("u8(a - 2)", "[--  1  3  2]"),
        ("isnan(a), isnan(x)", "[ True False False False] [False  True False False]"),
        ("where(isnan(a), 0, a)", "[0 3 5 4]"),
        ("where(a > 3, b, 9), a > 4 and b > 0", "[--  9  6  2] [   -- False  True False]"),
        ("sum(a), prod(a), mean(a), var(a, ddof=1), min(a), max(-a), count_nonzero(a)", "12 60 4.0 1.0 3 -3 3"),
        ("argmin(a), argmax(a < 0), argmin(x * inf), all(a > 0), a @ b, x @ x", "1 1 0 True 38 8.75"),
        ("sum(e), mean(e), min(e), nanmax(e), std(e), argmax(e), isnan(mean(e))", "0.0 -- -- -- -- -- True"),
        ("a - mean(a), a[1:] - a[:-1], b[a - 2]", "[ -- -1.  1.  0.] [--  2 -1] [-- --  2  6]"),
        ("n = 0\nwhile a != 3:\n    a -= 1\n    n += 1\nn", "[--  0  2  1]"),
        ("for k in range(100):\n    a = roll(a, 1) + 1\nroll(a, 1)", "[104  -- 103 105]"),
    ],
)
def test_missing_cells(run, device, formula, printed):
    name = write("a,b,x,e\n,1,0.5,\n3,,,\n5,6,1.5,\n4,2,2.5,\n")
    assert run(formula, name, "--device", device).replace("\n", " ").strip() == printed


def test_a_last_row_of_missing_cells_reads_back(run):
    run("a, b", write("a,b,note\n1,2,x\n,,y\n"), "-o", "t.csv")
    assert run("a + b", "t.csv") == "[ 3 --]\n"


def test_a_present_cell_still_traps(run):
    assert "element [2]" in run("a // b", write("a,b\n,0\n1,\n1,0\n"), status=101)


def test_arrays_hold_missing_elements_as_nan_or_not_at_all(run):
    name = write("a,b\n1,\n2,3\n")
    assert "has missing elements" in run("b", name, "-o", "b.npy", status=1)
    assert not Path("b.npy").exists()
    run("b / 2", name, "-o", "b.npy")
    np.testing.assert_array_equal(np.load("b.npy"), [np.nan, 1.5])
