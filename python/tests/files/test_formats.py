"""The binary formats, against the libraries that users make and read them with."""

import datetime
import decimal
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.feather
import pyarrow.parquet as pq
import pytest
import safetensors.numpy
from PIL import Image

import miniptx

TABLE = pa.table(
    {
        "id": pa.array([2**53 + 1, None, -3], pa.int64()),
        "note": ["=1+1", None, 'a "b", c'],
        "x": pa.array([0.5, 1.5, None], pa.float32()),
        "cost": pa.array([decimal.Decimal("0.10"), None, decimal.Decimal("-2.25")]),
        "day": [datetime.date(2026, 3, 2), None, datetime.date(1960, 1, 31)],
        "flag": [True, False, None],
        "kind": pa.array(["u", "v", "u"]).dictionary_encode(),
    }
)
NESTED = TABLE.append_column("list", pa.array([[1], None, [2, 3]])).add_column(
    0, "pair", pa.array([{"p": 1, "q": 2}] * 3)
)
COMMAND = [sys.executable, "-m", "miniptx", "eval"]


def write_stream(table, name):
    with pa.ipc.new_stream(name, table.schema) as writer:
        writer.write_table(table, max_chunksize=2)


WRITERS = {
    **{
        f"{codec}.parquet": lambda table, name, codec=codec: pq.write_table(table, name, 2, compression=codec)
        for codec in ["none", "snappy", "zstd", "gzip", "lz4"]
    },
    "t.feather": lambda table, name: pa.feather.write_feather(table, name, chunksize=2),
    "t.arrows": write_stream,
}
READERS = {"out.parquet": pq.read_table, "out.arrow": lambda name: pa.ipc.open_file(name).read_all()}


@pytest.mark.parametrize("output", READERS)
@pytest.mark.parametrize("name", WRITERS)
def test_tables_keep_their_columns_and_nulls(run, name, output):
    WRITERS[name](NESTED, name)
    run("y = 2*x; z = id + flag; c = cost * 2; n = isnan(x); y, z, c, n", name, "--append", "-o", output)
    got = READERS[output](output)
    assert got.select(NESTED.column_names).to_pydict() == NESTED.to_pydict()
    assert got.schema.types[:8] == NESTED.schema.types[:8]
    assert got.select(["y", "z", "c", "n"]).to_pydict() == {
        "y": [1.0, 3.0, None],
        "z": [2**53 + 2, None, None],
        "c": [0.2, None, -4.5],
        "n": [False, False, True],
    }
    assert got["y"].type == pa.float32()


def test_between_text_and_parquet(run):
    pq.write_table(TABLE, "t.parquet")
    assert run("m = sum(x); m", "t.parquet", "--append").splitlines() == [
        "id,note,x,cost,day,flag,kind,m",
        "9007199254740993,'=1+1,0.5,0.10,2026-03-02,true,u,2.0",
        ",,1.5,,,false,v,2.0",
        '-3,"a ""b"", c",,-2.25,1960-01-31,,u,2.0',
    ]
    assert "`note` has the type Utf8" in run("note", "t.parquet", status=1)
    Path("t.csv").write_text("zip,n,x,t\n007,1,1,a\n12,,2.5,\n")
    run("y = n + 1; y", "t.csv", "--append", "-o", "t.parquet")
    columns = {"zip": ["007", "12"], "n": [1, None], "x": [1.0, 2.5], "t": ["a", None], "y": [2, None]}
    assert pq.read_table("t.parquet").to_pydict() == columns


def test_a_table_without_rows_keeps_its_types(run):
    pq.write_table(TABLE.slice(0, 0), "t.parquet")
    run("y = x * 2; y", "t.parquet", "--append", "-o", "t.parquet")
    assert pq.read_table("t.parquet")["y"].type == pa.float32()


ARCHIVES = {
    "a.npz": lambda arrays, name: np.savez(name, **arrays),
    "packed.npz": lambda arrays, name: np.savez_compressed(name, **arrays),
    "a.safetensors": safetensors.numpy.save_file,
}


@pytest.mark.parametrize("name", ARCHIVES)
def test_archives(run, name):
    a, b = np.arange(6, dtype="u1").reshape(2, 3), np.float64([0.5, 1, 2])
    ARCHIVES[name]({"a": a, "layer.b": b}, name)
    np.save("f.npy", np.asfortranarray(a))
    assert "one of `" in run("a", f"a={name}", status=1)
    for output, load in [("o.npz", np.load), ("o.safetensors", safetensors.numpy.load_file)]:
        run("c = a * b; f, c", f"a={name}:a", f"b={name}:layer.b", "f=f.npy", "-o", output)
        np.testing.assert_array_equal(load(output)["c"], a * b, strict=True)
        np.testing.assert_array_equal(load(output)["f"], a, strict=True)


@pytest.mark.parametrize("name", ["zstd.parquet", "none.parquet", "t.feather", "t.arrows", *ARCHIVES])
def test_a_damaged_file_is_never_a_crash(run, name):
    WRITERS[name](TABLE, name) if name in WRITERS else ARCHIVES[name]({"x": np.arange(3.0)}, name)
    whole = Path(name).read_bytes()
    for length in [1, 9, len(whole) // 2, len(whole) - 1]:
        Path(name).write_bytes(whole[:length])
        assert f"cannot read {name}" in run("x", f"x={name}:x", status=1)
    for position in range(0, len(whole), len(whole) // 50):
        Path(name).write_bytes(whole[:position] + b"\xf7" + whole[position + 1 :])
        assert miniptx._native.command(["miniptx", "eval", "x", f"x={name}:x"]) in (0, 1)


def test_pictures(run):
    np.save("m.npy", np.asfortranarray([[-1, 0, 3], [np.nan, 1, np.inf]]))
    run("m", "m=m.npy", "-o", "m.png")
    pixels = np.asarray(Image.open("m.png"))
    assert pixels[..., 0].tolist() == [[0, 64, 255], [0, 128, 255]]
    assert pixels[..., 1].tolist() == [[255, 255, 255], [0, 255, 255]]
    run("u8(arange(12).reshape(2, 2, 3))", "-o", "rgb.png")
    assert np.asarray(Image.open("rgb.png")).ravel().tolist() == list(range(12))
    run("arange(5000)", "-o", "line.png")
    red, _, blue = np.asarray(Image.open("line.png")).astype(int).T
    columns, rows = np.nonzero(blue > red + 50)
    assert np.corrcoef(columns, rows)[0, 1] < -0.999
    assert "makes no picture" in run("1", "-o", "no.png", status=1)


def test_standard_streams():
    done = subprocess.run([*COMMAND, "c = a * b; c", "-", "b=-:a", "--append"], input=b"a\n3\n", capture_output=True)
    assert done.stdout == b"a,c\n3,9\n"


@pytest.mark.parametrize("name", ["x.npy", "x.csv", "x.parquet"])
def test_no_room_leaves_the_file_as_it_was(run, name):
    resource = pytest.importorskip("resource")
    run("x = sqrt(arange(20000)); x", "-o", name)
    before = Path(name).read_bytes()
    done = subprocess.run(
        [*COMMAND, "x / 3", f"x={name}", "-o", name],
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (50_000, 50_000)),
        capture_output=True,
    )
    assert (done.returncode, os.listdir(), Path(name).read_bytes()) == (1, [name], before)
    assert f"cannot write {name}".encode() in done.stderr


@pytest.mark.skipif(sys.platform != "linux", reason="it looks into /proc")
def test_a_kill_leaves_the_file_as_it_was_and_nothing_else(run):
    np.save("x.npy", np.ones(1000))
    before = Path("x.npy").read_bytes()
    endless = ["while x > 0:\n    x = x + 1\nx", "x=x.npy", "-o", "x.npy", "--max-steps", str(10**15)]
    with subprocess.Popen([*COMMAND, *endless]) as process:
        while f"{os.getcwd()}/#" not in Path(f"/proc/{process.pid}/maps").read_text():
            assert process.poll() is None
        process.kill()
    assert (os.listdir(), Path("x.npy").read_bytes()) == (["x.npy"], before)


@pytest.mark.skipif(sys.platform != "linux", reason="other systems choose for themselves what stays resident")
def test_a_large_file_is_not_held_and_gives_the_bits_of_one_piece(run):
    make, formula = "f32(arange(200_000_000) % 1013).reshape(-1, 50)", "x - mean(x, axis=0)"
    run(make, "-o", "x.npy")
    # Unlike `ru_maxrss`, this peak does not start from the parent's.
    script = f"""
from miniptx._native import command
assert command(["miniptx", "eval", "{formula}", "x=x.npy", "-o", "y.npy"]) == 0
print(open("/proc/self/status").read().split("VmHWM:")[1].split()[0])"""
    peak = 1024 * int(subprocess.check_output([sys.executable, "-c", script]))
    x, y = (np.load(name, mmap_mode="r") for name in ["x.npy", "y.npy"])
    assert peak < x.nbytes
    assert miniptx.evaluate(f"all(y == {formula})", x=x, y=y)
    for name in ["x.npy", "y.npy"]:
        os.remove(name)


def test_a_whole_table_is_exact_and_without_pandas_index(run):
    table = pd.DataFrame({"a": [2**53 + 1, 0, 0, 3], "b": np.int32([-1, 0, 0, 2])}).iloc[[0, 3, 1]]
    table.to_parquet("t.parquet")
    run("x", "x=t.parquet", "-o", "x.npy")
    np.testing.assert_array_equal(np.load("x.npy"), table.to_numpy(), strict=True)


def test_times_keep_their_meaning_between_formats(run):
    far = datetime.datetime(9999, 12, 31)
    spark = pa.table({"a": [1], "at": [far]})
    pq.write_table(spark, "t.parquet", use_deprecated_int96_timestamps=True, store_schema=False)
    assert "1,9999-12-31T00:00:00,2" in run("a * 2", "t.parquet", "--append")
    coarse = {"at": (far, pa.timestamp("s")), "on": (far.date(), pa.date64()), "t": (datetime.time(7), pa.time32("s"))}
    table = pa.table({"a": [1], **{name: pa.array([value], kind) for name, (value, kind) in coarse.items()}})
    pyarrow.feather.write_feather(table, "t.arrow")
    run("a * 2", "t.arrow", "--append", "-o", "t.parquet")
    assert pq.read_table("t.parquet").drop_columns("result").to_pylist() == table.to_pylist()
    pyarrow.feather.write_feather(pa.table({"a": [1], "on": pa.array([2**31 - 1], pa.date32())}), "t.arrow")
    assert "no calendar" in run("a * 2", "t.arrow", "--append", "-o", "t.csv", status=1)


def test_streams_that_were_joined_are_refused(run):
    run("a = arange(3); a", "-o", "t.arrows")
    assert run("a", "t.arrows") == "[0 1 2]\n"
    Path("two.arrows").write_bytes(2 * Path("t.arrows").read_bytes())
    assert "another Arrow stream" in run("a", "two.arrows", status=1)


@pytest.mark.parametrize("name", ["m.npz", "m.safetensors", "m.csv", "m.parquet"])
def test_an_input_is_replaced_only_if_all_of_it_was_read(run, name):
    run("w = arange(2); b = -w; w, b", "-o", name)
    assert "would lose `b`" in run("w = 2*w; w", f"w={name}:w", "-o", name, status=1)
    run("w = 2*w; w, b", f"w={name}:w", f"b={name}:b", "-o", name)
    assert run("w - b", f"w={name}:w", f"b={name}:b") == "[0 3]\n"
