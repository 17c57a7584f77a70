import io
import pickle
import re
import zipfile

import numpy as np
import pandas as pd
import pytest

from shiftbench import InputError
from shiftbench.datasets.readers.files import open_npz, read_table

CLEAN = "name,x,y\nZoë,0.5,-2\nNA,1.25,3\n"
SEMICOLONS = CLEAN.replace(",", ";").replace(".", ",")


@pytest.fixture
def table(tmp_path):
    def read(content, name="data.csv", max_values=100):
        path = tmp_path / name
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_table(path, expected=re.compile("name|x|y"), max_values=max_values)

    return read


def saved(save, *arrays, **named):
    file = io.BytesIO()
    save(file, *arrays, **named)
    return file.getvalue()


def only_a_header(shape):
    header = {"descr": "<f4", "fortran_order": False, "shape": shape}
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w") as archive:
        archive.writestr("x.npy", saved(np.lib.format.write_array_header_1_0, header))
    return file.getvalue()


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
def test_arrays_come_back_and_unwanted_pickles_stay_unread(tmp_path, random, save):
    images = np.asfortranarray(random.integers(256, size=(3, 4, 5), dtype=np.uint8))
    save(tmp_path / "data.npz", images=images, names=["a", "bc"], notes={"pickled": True})
    with open_npz(tmp_path / "data.npz", max_values=60) as arrays:
        assert list(arrays) == ["images", "names", "notes"]
        np.testing.assert_array_equal(arrays["images"], images, strict=True)
        assert arrays["names"].tolist() == ["a", "bc"]


BAD_ARCHIVES = {
    "is empty": b"",
    "is truncated or damaged": saved(np.savez, x=np.ones(99))[:-50],
    "Bad CRC": saved(np.savez, x=np.ones(99)).replace(b"\xf0?", b"\xf0@"),
    "holds no NumPy arrays": saved(np.savez),
    "single .npy": saved(np.save, np.ones(3)),
    "is a pickle,": pickle.dumps({"x": 1}),
    "is not an .npz": CLEAN.encode(),
    "'x' is a pickled array": saved(np.savez, x=np.array([{}])),
    "1,000,000 × 1,000,000 values; the limit is 1,000": only_a_header((10**6, 10**6)),
    "'x' is truncated": only_a_header((10, 10)),
}


@pytest.mark.parametrize("cause", BAD_ARCHIVES)
def test_a_bad_archive_is_named(tmp_path, cause):
    path = tmp_path / "data.npz"
    path.write_bytes(BAD_ARCHIVES[cause])
    with (
        pytest.raises(InputError, match=f"data.npz.*{cause}"),
        open_npz(path, max_values=1000) as arrays,
    ):
        arrays["x"]


def test_a_missing_file_is_named(tmp_path):
    with pytest.raises(InputError, match=r"gone\.csv: No such file"):
        read_table(tmp_path / "gone.csv", expected=re.compile("x"), max_values=9)


@pytest.mark.parametrize(
    ("content", "lines"),
    [
        (CLEAN, [2, 3]),
        (CLEAN.encode("utf-8-sig"), [2, 3]),
        (SEMICOLONS, [2, 3]),
        (SEMICOLONS.replace(";", "\t").encode(), [2, 3]),
        (CLEAN.replace("\n", ",\r\n"), [2, 3]),
        (CLEAN.replace("\n", "\r"), [2, 3]),
        (CLEAN.replace(",", " , ").replace("-", "−"), [2, 3]),
        ("# " + CLEAN, [2, 3]),
        ("Results, x, May\n\n" + CLEAN, [4, 5]),
        ("sep=;\n" + SEMICOLONS, [3, 4]),
        ('name,x,y\n\nZoë,"0,5",-2\n,,\n  \nNA,"1,25",3\n\n', [3, 6]),
        (',name,x,y\n"two\nlines",Zoë,0.5,-2\n1,NA,1.25,3', [2, 4]),
    ],
)
def test_a_table_as_people_save_it(table, content, lines):
    read = table(content)
    codes, names = read.categories("name")
    assert list(read.frame.columns) == ["name", "x", "y"]
    assert [names[code] for code in codes] == ["Zoë", "NA"]
    assert read.numbers(["x", "y"]).tolist() == [[0.5, -2], [1.25, 3]]
    assert [read.place(row) for row in (0, 1)] == [f"line {line}" for line in lines]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("\n \n", "is empty"),
        ("name,x,y\n", "no rows"),
        (CLEAN.encode("cp1252"), "not UTF-8"),
        (CLEAN.encode("utf-16"), "not UTF-8"),
        ("x,x,y\n1,2,3\n", "more than one column named 'x'"),
        ("x,y\n1,2\n0,5,3\n", "line 3: there are more cells"),
        ("x,y\n0,5,0,5\n1,5,0,5\n", "line 2: there are more cells"),
        ("Title\nx,y\n1,2\n0,5,0,5\n", "line 4"),
        ('x,y\n1,"2\n', "truncated or malformed"),
        ("x,y\n1,2\n\n3,", "line 4: 'y' is empty"),
        ("x,y\n1,2\n3,4%\n", "line 3: 'y' holds '4%'"),
        ("x\ty\n1\t2\n3\t1,234\n", "line 3: .* decimals or thousands"),
        ("x,y\n" + "1,2\n" * 51, "the limit is 100"),
    ],
)
def test_a_bad_table_is_named(table, content, cause):
    with pytest.raises(InputError, match=f"data.csv.*{cause}"):
        table(content).numbers(["x", "y"])


def test_categories_are_sorted_by_number_and_long_ids_stay_apart(table):
    read = table(f"x,y\n10,{2**60}\n,{2**60 + 1}\n\n2.0,5\n")
    codes, values = read.categories("x")
    assert (codes.tolist(), values) == ([1, 2, 0], ["2", "10", ""])
    assert read.categories("y")[1] == ["5", str(2**60), str(2**60 + 1)]
    np.testing.assert_array_equal(read.numbers(["x"], missing=True)[:, 0], [10, np.nan, 2])


def test_parquet(table):
    frame = pd.DataFrame(
        {"name": pd.Categorical(["b", None, "a"]), "x": np.float32([1, 2, 3]), "y": [[1], [2], []]},
        index=[7, 3, 4],
    )
    content = frame.to_parquet()
    read = table(content, "data.parquet")
    codes, names = read.categories("name")
    assert list(read.frame.columns) == ["name", "x", "y"]
    assert [names[code] for code in codes] == ["b", "", "a"]
    np.testing.assert_array_equal(read.numbers(["x"]), np.float32([[1], [2], [3]]), strict=True)
    assert read.place(1) == "row 1 (counting from 0)"
    with pytest.raises(InputError, match="'y' must hold one value"):
        read.categories("y")
    with pytest.raises(InputError, match="the limit is 5"):
        table(content, "data.parquet", max_values=5)
    with pytest.raises(InputError, match="truncated"):
        table(content[:-20], "data.parquet")


def test_a_row_that_lacks_a_cell_is_refused_but_an_empty_one_is_not(table):
    assert len(table(b"name,x,y\na,1,\n\nb,2,3\n").frame) == 2
    with pytest.raises(InputError, match="line 4: there are fewer cells"):
        table(b"name,x,y\na,1,\n\nb,3\n")
