"""Reading tables as people save them, and writing them back."""

import csv
import io
import json
import subprocess
import sys

import numpy as np
import openpyxl
import pandas as pd
import pytest

from vae_dprior.data.files import read_texts
from vae_dprior.data.writing import check_output_path, write_texts
from vae_dprior.errors import InputError

# A socket that an earlier test left to the garbage collector is no fault of these.
pytestmark = pytest.mark.filterwarnings("error", "ignore::pytest.PytestUnraisableExceptionWarning")

HEADER = ["text", "label", "shop_id"]
ROWS = [
    ['The café’s shut; "why", I ask', "007", "1"],
    ["Two\nlines", "NA", "2"],
    ["None", "1.50", "3"],
    ["a|b\tc", "true", "4"],
]
CLEAN = pd.DataFrame(ROWS, columns=HEADER)
RECORDS = CLEAN.to_dict("records")


@pytest.fixture
def read(tmp_path):
    def read(content, name="table.csv", **options):
        path = tmp_path / name
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_texts(path, **options)

    return read


def table(rows=(HEADER, *ROWS), **dialect):
    text = io.StringIO()
    csv.writer(text, lineterminator="\n", **dialect).writerows(rows)
    return text.getvalue()


def workbook(**sheets):
    book, data = openpyxl.Workbook(), io.BytesIO()
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(data)
    return data.getvalue()


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252"])
@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("separator", ",;\t|")
def test_encodings_line_ends_and_separators(read, encoding, line_end, separator):
    assert read(table(delimiter=separator).replace("\n", line_end).encode(encoding)).equals(CLEAN)


LAYOUTS = {
    "header case.csv": table([[" TEXT", "Label ", "Shop ID"], *ROWS]),
    "usual names.csv": table([["Message Body", "Category", "shop-id"], *ROWS]),
    "reversed.csv": table([row[::-1] for row in (HEADER, *ROWS)]),
    "title.csv": "Messages\n\nExported, today, by me\n" + table(),
    "comments.csv": "# one; two\n" + table(),
    "hint.csv": "sep=;\n" + table(delimiter=";"),
    "empty rows.csv": table([[], HEADER, ROWS[0], [], ["", "", ""], ["  "], *ROWS[1:], []]),
    "empty columns.csv": table([["", *row, ""] for row in (HEADER, *ROWS)]),
    "padded.csv": "\n".join(", ".join('"' + c.replace('"', '""') + '"' for c in row) for row in (HEADER, *ROWS)),
    "fenced.csv": f"```csv\n{table()}```\n",
    "capitals.TSV": table(delimiter="\t"),
    "unicode text.txt": table(delimiter="\t").encode("utf-16"),
    "no extension": table(),
    "records.json": json.dumps(RECORDS, indent=2),
    "wrapped.json": json.dumps({"version": 1, "data": RECORDS}),
    "by id.json": json.dumps({f"id{i}": record for i, record in enumerate(RECORDS)}),
    "lists.json": json.dumps([HEADER, *ROWS]),
    "columns.json": json.dumps(CLEAN.to_dict("list")),
    "index.json": CLEAN.to_json(orient="index"),
    "split.json": CLEAN.to_json(orient="split"),
    "table.json": CLEAN.to_json(orient="table", index=False),
    "pandas.json": CLEAN.to_json(),
    "lines.json": "\n".join(map(json.dumps, RECORDS)),
    "lines.jsonl": "\ufeff" + "\r\n\r\n".join(map(json.dumps, RECORDS)),
    "array.jsonl": json.dumps(RECORDS),
    "book.xlsx": workbook(notes=[["Read me"]], data=[["Title"], [], *([None, *row] for row in (HEADER, *ROWS))]),
}


@pytest.mark.parametrize("name", LAYOUTS)
def test_layouts(read, name):
    assert read(LAYOUTS[name], name).equals(CLEAN)


@pytest.mark.parametrize(
    ("name", "content", "texts"),
    [
        ("a.txt", 'Message, please\r\n\r\n"Hi \r\n007\u2028NA', ["Message, please", '"Hi', "007\u2028NA"]),
        ("a.txt", "text\n[1] a note\n", ["text", "[1] a note"]),
        ("a.csv", 'text\nTea, milk; jam\n"Quoted, too"\nmessage\n', ["Tea, milk; jam", "Quoted, too", "message"]),
        ("a.tsv", 'text\tlabel\n"Open\ta\nshut"\tb\n"Both"\tc\n', ['"Open', 'shut"', '"Both"']),
        ("a.csv", 'text,label\r\n"a\r\nb",x\r\n"c\nd",x\r\n', ["a\r\nb", "c\nd"]),
        ("a.csv", "text,label\n  wide  ,x\n", ["  wide  "]),
        ("a.csv", "text,label\n=1+1,x\n'=1+1,x\n", ["=1+1", "'=1+1"]),
        ("a.csv", "text\n" + "long " * 50_000, ["long " * 50_000]),
        ("a.json", '["One", "Two"]', ["One", "Two"]),
        ("a.jsonl", '{"text": "Alone", "spans": [{"at": 1}]}', ["Alone"]),
    ],
    ids=range(10),
)
def test_texts_stay_as_they_were(read, name, content, texts):
    limit = csv.field_size_limit()
    assert list(read(content, name).text) == texts
    assert csv.field_size_limit() == limit


def test_numbers_become_strings_in_texts_and_labels(read):
    assert read('{"text": 12, "label": 7, "score": 0.5}', "a.json").iloc[0].tolist() == ["12", "7", 0.5]
    assert read(workbook(a=[["text", "label"], [1.5, 7]]), "a.xlsx").iloc[0].tolist() == ["1.5", "7"]


def test_columns_by_name_and_number(read):
    content = "text,Said By,label,kind\nold,Hello,x,greeting\n"
    expected = {"text": ["Hello"], "label": ["greeting"], "text_1": ["old"], "label_3": ["x"]}
    assert read(content, text_column="said by", label_column="KIND").to_dict("list") == expected
    assert read(content, text_column=2, label_column="4").to_dict("list") == expected
    assert read("Report\nfoo;bar\nHi;a\n", text_column="foo", label_column="bar").iloc[0].tolist() == ["Hi", "a"]
    assert list(read("1\tHi, you\n2\tBye\n", "a.txt", text_column="2", label_column="1").label) == ["1", "2"]


@pytest.mark.parametrize(
    ("name", "content", "options", "message"),
    [
        ("a.csv", "", {}, "empty"),
        ("a.json", "[]", {}, "empty"),
        ("a.csv", "text,label\n", {}, "no texts"),
        ("a.csv", "foo,bar\nHi,a\n", {}, "'foo', 'bar'.*--text-column"),
        ("a.csv", "Why?,question\nNice,praise\nHow?,question\n", {}, "--text-column.*no header"),
        ("a.txt", "a\tHi\nb\tBye\n", {}, "--text-column"),
        ("a.csv", "message,comment\nHi,Bye\n", {}, "'message'.*'comment'.*--text-column"),
        ("a.csv", "text,Text\nHi,Bye\n", {}, "column 2.*--text-column"),
        ("a.csv", "text,intent,topic\nHi,a,b\n", {}, "'intent'.*'topic'.*--label-column"),
        ("a.csv", "text,label\nHi,a\n", {"label_column": "kind"}, "'kind'.*'text', 'label'"),
        ("a.csv", "text,label\nHi,a\n", {"text_column": "body"}, "'body'.*'text', 'label'"),
        ("a.csv", "text,label\nHi,a\n", {"text_column": 0}, "from 1 to 2"),
        ("a.csv", "text,label\nHi,a\n", {"label_column": "text"}, "both"),
        ("a.csv", "text,label\nHi,a\nHi, you,b\n", {}, "line 3 has 3 fields"),
        ("a.csv", 'text,label\nHi,a\n"Open,b\nBye,c\n', {}, "line 3 has a stray quotation mark"),
        ("a.csv", "text\nHi\nПривет\n".encode("cp1251"), {}, "line 3.*UTF-8"),
        ("a.csv", "text\ncafé\n".encode() + "café\n".encode("cp1252"), {}, "line 3.*UTF-8"),
        ("a.csv", "text\nHi".encode("utf-16")[:-1], {}, "line 2.*UTF-8"),
        ("a.csv", bytes(range(9)) * 20, {}, "not a text file"),
        ("a.jsonl", '{"text": "Hi"}\n{"text": "By', {}, "line 2 is not valid JSON"),
        ("a.json", '[{"text": ["Hi"]}]', {}, "record 1 is a list"),
        ("a.json", '[{"text": "\\ud83d"}]', {}, "half of a character"),
        ("a.json", '{"train": [{"text": "Hi"}], "test": [{"text": "Bye"}]}', {}, "'train', 'test'"),
        ("a.json", '{"text": ["Hi"], "label": []}', {}, "different lengths"),
        ("a.xlsx", "text,label\nHi,a\n", {}, "not a readable xlsx"),
        ("a.xls", "anything", {}, "save the table as"),
    ],
)
def test_errors_name_the_file_and_the_cause(read, name, content, options, message):
    with pytest.raises(InputError, match=f"{name}: .*{message}") as caught:
        read(content, name, **options)
    assert "\n" not in str(caught.value)


def test_a_missing_file_and_a_folder(tmp_path):
    with pytest.raises(FileNotFoundError, match="absent.csv"):
        read_texts(tmp_path / "absent.csv")
    with pytest.raises(InputError, match="folder"):
        read_texts(tmp_path)


@pytest.mark.parametrize(
    ("name", "content", "labels", "message"),
    [
        ("a.csv", "text,label\nHi,Refund\nBye,refund \n", ["Refund", "refund "], "'Refund' and 'refund '"),
        ("a.csv", 'text,label\n"Hi\nyou",a\n ,b\n', ["a"], "no text: line 4"),
        ("a.csv", "text,label\nHi,a\nBye\n", ["a", ""], "no label in line 3"),
        ("a.json", '[{"text": "Hi", "label": null}]', [""], "no label in record 1"),
        ("a.xlsx", workbook(a=[HEADER, ROWS[0]], b=[HEADER, ROWS[1]]), ["007"], "'a', 'b', only the first"),
    ],
    ids=range(5),
)
def test_warnings(read, name, content, labels, message):
    with pytest.warns(UserWarning, match=message):
        assert list(read(content, name).label) == labels


AWKWARD = ["=1+1", "+x", "-x", "@x", " =x", "\tx", "\rx", "'=1", "''@x", "'x", "-1", "'-1", "x;=1", "a\r\nb", "a\rb"]
AWKWARD += ['"', " x ", "NA", "007", "🙂 é 猫", "a\u2028b", "a\x1fb", "#x", "text|label"]


@pytest.mark.parametrize("name", ["out.csv", "out.jsonl", "OUT.CSV"])
@pytest.mark.parametrize("columns", [["text"], ["text", "label", "source"]])
def test_what_is_written_reads_back(tmp_path, name, columns):
    frame = pd.DataFrame({"text": AWKWARD, "label": "=label", "source": AWKWARD[::-1]})[columns]
    assert read_texts(write_texts(frame, tmp_path / name)).equals(frame)


def test_csv_holds_no_formula(tmp_path):
    path = write_texts(pd.DataFrame({"text": AWKWARD, "=score": -1e-05}), tmp_path / "out.csv")
    with path.open(encoding="utf-8", newline="") as file:
        cells = {cell.strip() for row in csv.reader(file) for cell in row}
    assert {cell for cell in cells if cell.startswith(tuple("=+-@"))} == {"-1", "-1e-05"}


def test_json_lines_keep_types(tmp_path):
    frame = pd.DataFrame({"text": ["é", "b"], "label": [np.int64(7), "x"], "score": [np.nan, -np.inf], "ok": True})
    lines = write_texts(frame, tmp_path / "out.jsonl").read_text(encoding="utf-8").splitlines()
    assert lines[0] == '{"text": "é", "label": 7, "score": null, "ok": true}'
    assert json.loads(lines[1])["score"] is None


def test_a_failed_write_leaves_the_old_file(tmp_path):
    path = write_texts(CLEAN, tmp_path / "out.csv")
    with pytest.raises(InputError, match="Cannot write"):
        write_texts(pd.DataFrame({"text": ["fine", "\ud83d"]}, dtype=object), path)
    assert read_texts(path).equals(CLEAN) and list(tmp_path.iterdir()) == [path]


def test_bad_output_paths(tmp_path):
    (tmp_path / "folder.csv").mkdir()
    with pytest.raises(InputError, match=".csv or .jsonl"):
        check_output_path(tmp_path / "out.xlsx")
    with pytest.raises(InputError, match="is a folder"):
        check_output_path(tmp_path / "folder.csv")
    with pytest.raises(FileNotFoundError, match="no folder"):
        check_output_path(tmp_path / "absent" / "out.csv")
    assert not check_output_path(tmp_path / "out.csv").exists()


def test_torch_is_not_imported():
    code = "import sys, vae_dprior.data.files, vae_dprior.data.writing; sys.exit('torch' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)
