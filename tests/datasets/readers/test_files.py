import gzip
import io
import pickle
import re
import zipfile

import numpy as np
import pandas as pd
import pytest

from shiftbench import InputError
from shiftbench.datasets.readers.files import open_npz, read_table
from shiftbench.datasets.readers.table import Dialect

CLEAN = "name,x,y\nZoë,0.5,-2\nNA,1.25,3\n"
SEMICOLONS = CLEAN.replace(",", ";").replace(".", ",")


@pytest.fixture
def table(tmp_path):
    def read(content, name="data.csv", max_values=100, **dialect):
        path = tmp_path / name
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        names = {"expected": re.compile("name|x|y"), "codes": re.compile("name")}
        return read_table(path, **names, max_values=max_values, dialect=Dialect(**dialect))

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
        (CLEAN.encode("cp1252"), [2, 3]),
        (CLEAN.encode("utf-16"), [2, 3]),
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
        ("x,x,y\n1,2,3\n", "more than one column named 'x'"),
        ("x,y\n1,2\n0,5,3\n", "line 3: there are more cells"),
        ("x,y\n0,5,0,5\n1,5,0,5\n", "line 2: there are more cells"),
        ("Title\nx,y\n1,2\n0,5,0,5\n", "line 4"),
        ('x,y\n1,"2\n', "line 2: a quote opens"),
        ('x,y\n"1,2\n3,4\n5",6\n', "line 2: a quote opens .* --quotes none"),
        ('x,y\n0,1\n"1,2\n\n3,4\n5",6\n', "line 3: a quote opens"),
        ('x,y,z\n1,2,"a\nb\n3,4,"c" d\n', "line 2: a quote opens"),
        ("x;y\n1.250;1\n950;2\n", "line 2: .* decimals or thousands.* --decimal comma"),
        ("x\ty\n1.250\t1\n950\t2\n", "decimals or thousands"),
        ("x;y\n1.250;0,5\n1.300;2\n", "decimals or thousands"),
        ("x;y\n1.250,5;1\n", "separators of thousands"),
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


def workbook(**sheets):
    file = io.BytesIO()
    with pd.ExcelWriter(file) as writer:
        for name, frame in sheets.items():
            frame.to_excel(writer, sheet_name=name, index=False, startrow=2)
    return file.getvalue()


FRAME = pd.DataFrame({"name": ["Zoë", "NA"], "x": [0.5, 1.25], "y": [-2, 3]})
LINES = FRAME.to_json(orient="records", lines=True)


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("data.CSV.gz", gzip.compress(CLEAN.encode())),
        ("data.jsonl", LINES),
        ("data.jsonl.gz", gzip.compress(LINES.encode("utf-16"))),
        ("data.xlsx", workbook(notes=pd.DataFrame({"about": ["a"]}), rows=FRAME)),
    ],
    ids=lambda value: value if value[:4] == "data" else "",
)
def test_other_formats_give_the_same_table_and_name_their_damage(table, name, content):
    read = table(content, name)
    assert read.categories("name")[1] == ["NA", "Zoë"]
    assert read.numbers(["x", "y"]).tolist() == [[0.5, -2], [1.25, 3]]
    with pytest.raises(InputError, match=f"{name}: it is truncated or malformed"):
        table(content[:-12], name)


def test_one_of_several_fitting_sheets_must_be_named(table):
    content = workbook(first=FRAME, second=FRAME.assign(x=7))
    with pytest.raises(InputError, match=r"first, second. Choose one with dataset\.sheet=NAME"):
        table(content, "data.xlsx", as_flags=False)
    assert table(content, "data.xlsx", sheet="second").numbers(["x"]).tolist() == [[7], [7]]


@pytest.mark.parametrize("cell", ["−1", "Ã© â€™", "▓▓░░ ♥", "\x1b[0m"])
def test_valid_utf8_is_never_taken_for_anything_else(table, cell):
    read = table(f"name\n{cell}\n")
    assert (read.categories("name")[1], read.notes) == ([cell], ())


def test_a_guessed_encoding_is_named_and_can_be_set(table):
    content = "name\nPlzeň\n".encode("cp1250")
    assert "--encoding" in table(content).notes[0]
    read = table(content, encoding="cp1250")
    assert (read.categories("name")[1], read.notes) == (["Plzeň"], ())
    with pytest.raises(InputError, match="another encoding"):
        table(content, encoding="utf-8")


@pytest.mark.parametrize(
    ("content", "dialect", "values"),
    [
        ("x;y\n1.250;1\n950;2\n", {"decimal": "comma"}, [1250, 950]),
        ("x;y\n1.250;1\n950;2\n", {"decimal": "point"}, [1.25, 950]),
        ("x;y\n1.250;0.5\n950;2\n", {}, [1.25, 950]),
        ("x;y\n1,250;1\n950;2\n", {}, [1.25, 950]),
        ("x\ty\n1.250\t1\n2.375\t2\n", {}, [1.25, 2.375]),
        ("x;y\n1.000.250,5;1\n-0,5;2\n", {"decimal": "comma"}, [1_000_250.5, -0.5]),
        ('x,y\n"1,250.5",1\n3,2\n', {"decimal": "point"}, [1250.5, 3]),
        ('y,x\n"a,1\nb",2\n', {"quotes": "none"}, [1, 2]),
        ('y,x\n"a,1\nb",2\n', {"quotes": "csv"}, [2]),
        ('x,name\n1,fine\n2,"Slow, dull.\nLong, too."\n', {}, [1, 2]),
        ("x,y\n-999,1\n3,2\n", {"missing": ("-999",)}, [np.nan, 3]),
        ("x,y\nk.A.,1\n3,2\n", {"missing": ("k.A.",)}, [np.nan, 3]),
    ],
)
def test_what_is_ambiguous_is_settled_by_a_setting_or_another_cell(table, content, dialect, values):
    np.testing.assert_array_equal(
        table(content, **dialect).numbers(["x"], missing=True).T, [values]
    )


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        ("1.10 1.1 1.2 1.10", ["1.1", "1.10", "1.2"]),
        ("7 007 10", ["007", "7", "10"]),
        ("1.0 1 10 2 0.50", ["0.5", "1", "2", "10"]),
        ("TRUE False true", ["False", "True"]),
    ],
)
def test_codes_merge_only_where_they_are_spelt_alike(table, cells, values):
    assert table("\n".join(["name", *cells.split()])).categories("name")[1] == values
