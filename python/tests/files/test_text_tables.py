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
        ("n,a\nx,2\nTotal,2\nSource: survey,\n", "row 3, column `n`: `Total` seems"),
        ("k,n,a\n1,x,2\n2,Total,2\n", "row 3, column `n`: `Total` seems"),
        ("a,b\n1.500,3\n1.200.000,5\n", "row 3, column `a`: `1.200.000` may have"),
        ("date;a\n01.03;1.500\n02.03;950\n", "row 2, column `a`: `1.500` may have"),
        ('sizes,a\n"8,10","1,500"\n"12,14",950\n', "row 2, column `a`: `1,500` may have"),
        ("k,unit a\nx,1\na,2\n3,3\n", "no column `a`"),
        ("A, kg;name\n71,5;x\n80,25;y\n", "no column `a`"),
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
    ("text", "rows"),
    [
        ("1,5;2,5\n3,5;4,5\n", "1.5,2.5 3.5,4.5"),
        ("1,5\t2,5\n3,5\t4,5\n", "1.5,2.5 3.5,4.5"),
        ("1;2,5\n", "1.0,2.5"),
        ('"1,234.5",2\n3,4\n', "1234.5,2.0 3.0,4.0"),
        ("NA\n1\n2\n", '"" 1 2'),
        ('""\n1\n2\n', '"" 1 2'),
        ("12 250\n7 30\n", "12,250 7,30"),
        ("# a b\r\n 1.5e+00  -2\r\n  3 4\r\n", "1.5,-2.0 3.0,4.0"),
        ("# made by a script\n1 2\n3 4\n", "1,2 3,4"),
        ("price\n12 250\n7 300\n", "12250 7300"),
        ("12 250\n950\n", "12250 950"),
        ("10\t20\n12\t 9\n13\t 8\n", "10,20 12,9 13,8"),
        ("1   ,2   \n4   ,5   \n", "1,2 4,5"),
        ("a,b\n1, 2\n3, 4\n", "1,2 3,4"),
    ],
)
def test_no_row_or_column_of_a_whole_file_is_lost(run, text, rows):
    assert run("x", "x=" + write(text), "-o", "-").split()[1:] == rows.split()


def test_spaces_may_part_columns_or_thousands(run):
    np.savetxt("t.txt", [[12, 250], [7, 300]], fmt="%d", header="a b")
    assert run("a + b", "t.txt") == "[262 307]\n"
    assert "`12 250` may be one number or 2" in run("x", "x=" + write("12 250\n7 300\n"), status=1)
    assert run("`unit price`", write("unit price\n12 250\n")) == "[12250]\n"


@pytest.mark.parametrize(
    "text",
    [
        "Source,a bank,\ncountry,2022,x\nA,1,1\nB,3,2\n",
        'x,note\n1,"size\n1 2\ncm"\n2,z\n',
        "year,sex,x\n2020,Total,1\n2021,Total,2\n",
        "id,high|low,x\n1,120|80,1\n2,130|85,2\n",
    ],
)
def test_what_only_looks_suspect_is_read(run, text):
    assert run("x", write(text)) == "[1 2]\n"


def test_a_row_that_is_partly_numbers_is_no_title(run):
    assert "is not a number" in run("x", "x=" + write("a b\n1.0 -\n3.0 3.5\n4.0 5.5\n"), status=1)


def test_a_number_as_a_key_takes_no_row_of_data_for_the_header(run):
    name = write("0,5\n1,6\n2,7\n")
    assert (run("x", f"x={name}:1"), run("x", f"x={name}:2")) == ("[0 1 2]\n", "[5 6 7]\n")
    assert run("x", "x=" + write("2019,2020\n1,2\n") + ":2020") == "[2]\n"
    assert "or the number of a column" in run("x", "x=" + write("1,5\n2,6\n") + ":1", status=1)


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
        ("average(a, weights=b), average(e, weights=b), cov(a), cov(a, b)[0], cov(e)", "4.75 -- 1.0 [0.5 2. ] --"),
        ("corrcoef(a, 2*a + 0*x)[0, 1] > 0.999, trapezoid(a), trapezoid(a[1:])", "True -- 8.5"),
        (
            "convolve(a, [1, 1]), isin(a, [3]), tensordot(a, 2, 0)",
            "[-- --  8  9  4] [   --  True False False] [--  6 10  8]",
        ),
        ("nanargmax([x, e], axis=0), interp([1, 2], [1, 2, 3, 4], x)", "[ 0 --  0  0] [0.5  --]"),
        ("n = 0\nwhile a != 3:\n    a -= 1\n    n += 1\nn", "[--  0  2  1]"),
        ("for k in range(100):\n    a = roll(a, 1) + 1\nroll(a, 1)", "[104  -- 103 105]"),
    ],
)
def test_missing_cells(run, device, formula, printed):
    name = write("a,b,x,e\n,1,0.5,\n3,,,\n5,6,1.5,\n4,2,2.5,\n")
    assert run(formula, name, "--device", device).replace("\n", " ").strip() == printed


def test_a_last_row_of_missing_cells_reads_back(run):
    run("a, b", write("a,b,note\n1,2,x\n,,y\n", "in.csv"), "-o", "t.csv")
    assert run("a + b", "t.csv") == "[ 3 --]\n"


def test_a_present_cell_still_traps(run):
    assert "element [2]" in run("a // b", write("a,b\n,0\n1,\n1,0\n"), status=101)


def test_arrays_hold_missing_elements_as_nan_or_not_at_all(run):
    name = write("a,b\n1,\n2,3\n")
    assert "has missing elements" in run("b", name, "-o", "b.npy", status=1)
    assert not Path("b.npy").exists()
    run("b / 2", name, "-o", "b.npy")
    np.testing.assert_array_equal(np.load("b.npy"), [np.nan, 1.5])
