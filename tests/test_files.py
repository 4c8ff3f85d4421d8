"""Reading tables as people save them, and writing them back."""

import csv
import datetime
import io
import json
import subprocess
import sys
import tracemalloc
from contextlib import nullcontext

import numpy as np
import openpyxl
import pandas as pd
import pytest
import yaml

from vae_dprior.data.files import read_texts
from vae_dprior.data.formats import bytes_to_text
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
    content = table(delimiter=separator).replace("\n", line_end).encode(encoding)
    with pytest.warns(UserWarning, match="Windows-1252") if encoding == "cp1252" else nullcontext():
        assert read(content).equals(CLEAN)
    assert read(content, encoding=encoding).equals(CLEAN)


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
    "records.yaml": yaml.safe_dump(RECORDS, sort_keys=False),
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
        ("a.txt", "text\tlabel\nHi\t__label__a\nBye\t__label__b\n", ["Hi", "Bye"]),
        ("a.json", '["One", "Two"]', ["One", "Two"]),
        ("a.jsonl", '{"text": "Alone", "spans": [{"at": 1}]}', ["Alone"]),
    ],
    ids=range(11),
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
        ("a.csv", "text\nHi\nПривет\n".encode("cp1251"), {}, "unknown encoding.*UTF-8.*--encoding"),
        ("a.csv", "text\ncafé\n".encode() + "café\n".encode("cp1252"), {"encoding": "utf-8"}, "line 3.*utf-8"),
        ("a.csv", "text\nHi".encode("utf-16")[:-1], {}, "damaged.*UTF-8"),
        ("a.csv", "text\nHi".encode("utf-16")[:-1], {"encoding": "utf-16"}, "line 2.*utf-16"),
        ("a.csv", "text\nHi", {"encoding": "klingon"}, "--encoding.*'klingon'"),
        ("a.csv", "text\nHi", {"encoding": "hex"}, "--encoding.*'hex'"),
        ("a.csv", "text,label\nHi,a\nlabel,text\nb,Bye\n", {}, "line 3 repeats the header in another order"),
        ("a.csv", "Hi,a\nBye,b\n", {"header": False}, "--text-column"),
        ("a.txt", "__label__a Hi\n__label__a __label__b Bye\n", {}, "line 2 has several labels"),
        ("a.txt", "__label__a,__label__b Bye\n", {}, "line 1 has several labels"),
        ("a.yml", "nlu:\n- intent: a\n examples: b\n", {}, "line 3 is not valid YAML"),
        ("a.yml", "nlu:\n- intent: a\n  examples:\n  - note: hi\n", {}, "intent 'a' are not all texts"),
        ("a.yml", "nlu: none\n", {}, "list of intents"),
        ("a.yml", "nlu:\n- intent: a\n  examples: Hi\nnlu:\n- intent: b\n  examples: Bye\n", {}, "a key twice"),
        ("a.yml", "- &x Hi\n- *x\n", {}, "line 2 has a YAML alias"),
        ("a.yml", "One line\nand another\n", {}, "no list"),
        pytest.param("a.json", "[" * 100_000, {}, "nested too deeply", id="deep"),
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
        ("a.csv", "text,label\nHi,refund\nBye,refund.\n", ["refund", "refund."], "'refund' and 'refund.'"),
        ("a.csv", 'text,label\n"Hi\nyou",a\n ,b\n', ["a"], "no text: line 4"),
        ("a.csv", "text,label\nHi,a\nBye\n", ["a", ""], "no label in line 3"),
        ("a.json", '[{"text": "Hi", "label": null}]', [""], "no label in record 1"),
        ("a.xlsx", workbook(a=[HEADER, ROWS[0]], b=[HEADER, ROWS[1]]), ["007"], "'a', 'b', only the first"),
    ],
    ids=range(6),
)
def test_warnings(read, name, content, labels, message):
    with pytest.warns(UserWarning, match=message):
        assert list(read(content, name).label) == labels


@pytest.mark.parametrize(("text", "encoding"), [("Proszę o zwrot pieniędzy", "cp1250"), ("A café", "mac_roman")])
def test_a_guessed_code_page_gets_a_warning_and_can_be_set(read, text, encoding):
    content = f"text,label\n{text},a\n".encode(encoding)
    with pytest.warns(UserWarning, match="Windows-1252.*--encoding") as caught:
        read(content)
    assert caught[0].filename == __file__
    assert list(read(content, encoding=encoding).text) == [text]


@pytest.mark.parametrize(
    "text", ["It says charset=windows-1252 in the café", "I paid £5 (twice!!) & got #0…", "Привет, мир", "很好用 🙂"]
)
def test_utf8_is_read_as_utf8(read, text):
    assert list(read(table([["text", "label"], [text, "a"]])).text) == [text]


def test_a_short_file_with_symbols_is_not_taken_for_utf16(read):
    assert list(read("text,label\n€5,a\na <b>{}</b>,a\n").text) == ["€5", "a <b>{}</b>"]
    assert bytes_to_text("text,label\n€5 #$%&!\n".encode(), None, []) == "text,label\n€5 #$%&!\n"
    with pytest.raises(InputError, match="--encoding"):
        read("text,label\n\n©®™,a\n".encode("cp1252"))


@pytest.mark.parametrize(
    "content",
    [
        'text,label\n"Never again,bad\nToo cold,bad\nA pizza of 12",good\nFine,good\n',
        'label;text\r\nbad;"Never, ever again\r\ngood;A pizza of 12"\r\ngood;Fine\r\n',
        'text, label\n"Never again, bad\nA pizza of 12", good\nFine, good\n',
    ],
)
def test_rows_between_two_stray_quotes_get_a_warning(read, content):
    with pytest.warns(UserWarning, match="lines that look like rows, in line 2:"):
        assert len(read(content)) == 2


def test_a_letter_is_not_taken_for_rows(read):
    letter = "Dear Sam,\nWell, it came.\nThanks,\nJo"
    assert list(read(table([["text", "label"], [letter, "a"]])).text) == [letter]


JOINED = [["Message", "id"], ["Hi", "1"], ["Message", "id"], ["Bye", "2"]]


@pytest.mark.parametrize(
    ("name", "content", "options"),
    [
        ("a.csv", "text,label\nHi,a\nText,Label\nBye,b\n", {}),
        ("a.csv", '\ufeff"text","label"\nHi,a\n\ufeff"text","label"\nBye,b\n', {}),
        ("a.csv", "Satz;Art\nHi;a\nSatz;Art\nBye;b\n", {"text_column": 1, "header": True}),
        ("a.csv", table(JOINED), {}),
        ("a.xlsx", workbook(a=JOINED), {}),
    ],
    ids=range(5),
)
def test_a_repeated_header_is_skipped(read, name, content, options):
    with pytest.warns(UserWarning, match="repeating the header: (line|row) 3$"):
        assert list(read(content, name, **options).text) == ["Hi", "Bye"]


def test_a_text_that_equals_the_only_columns_name_is_kept(read):
    with pytest.warns(UserWarning, match="may be the header again: line 3"):
        assert list(read("text\nHi\ntext\n").text) == ["Hi", "text"]


@pytest.mark.parametrize(
    ("first", "taken_for"), [(["Frase", "Tipo"], "data"), (["0", "1"], "data"), (["Why?", "question"], "the header")]
)
@pytest.mark.parametrize("name", ["a.csv", "a.xlsx", "a.json"])
def test_a_doubtful_first_row_gets_a_warning_and_can_be_settled(read, name, first, taken_for):
    rows = [first, ["Hi", "a"], ["Bye", "b"]]
    content = {"a.csv": table(rows), "a.xlsx": workbook(a=rows), "a.json": json.dumps(rows)}[name]
    columns = {"text_column": 1, "label_column": 2}
    with pytest.warns(UserWarning, match=f"1 was read as {taken_for}.*--header.*--no-header"):
        assert len(read(content, name, **columns)) == (3 if taken_for == "data" else 2)
    assert read(content, name, **columns, header=True).to_numpy().tolist() == rows[1:]
    assert read(content, name, **columns, header=False).to_numpy().tolist() == rows


def test_a_first_row_whose_label_comes_again_is_data(read):
    assert list(read("Hi,a\nBye,b\nHello,a\n", text_column=1, label_column=2).text) == ["Hi", "Bye", "Hello"]


@pytest.mark.parametrize("name", ["a.csv", "a.txt"])
def test_header_settles_a_single_column(read, name):
    assert list(read("Frase\nHi, you\nBye, you\n", name, header=True).text) == ["Hi, you", "Bye, you"]
    assert list(read("text\nHi\n", name, header=False).text) == ["text", "Hi"]
    with pytest.raises(InputError, match="True, False or None, not 0"):
        read("text\nHi\n", name, header=0)


def test_error_cells_are_missing_but_a_typed_error_is_text(read):
    rows = [["text", "label"], ["Hi", "#N/A"], ["#REF!", "a"], ["Bye", "b"]]
    with pytest.warns(UserWarning) as caught:
        assert read(workbook(a=rows), "a.xlsx").to_numpy().tolist() == [["Hi", ""], ["Bye", "b"]]
    endings = ["as empty: 'B2', 'A3'", "no text: row 3", "no label in row 2"]
    assert all(str(warning.message).endswith(ending) for warning, ending in zip(caught, endings, strict=True))
    assert read(table(rows)).to_numpy().tolist() == rows[1:]


def test_dates_in_a_workbook_are_not_serial_numbers(read):
    rows = [["text", "day", "wait"], ["Hi", datetime.date(2024, 3, 1), datetime.timedelta(hours=2)]]
    assert read(workbook(a=rows), "a.xlsx").iloc[0].tolist() == ["Hi", "2024-03-01", "2:00:00"]


RASA = """\
version: "3.1"
nlu:
- intent: no
  examples: |
    - Not to [Paris](city), please
    - Not [#2]{"entity": "seat"}: [sic]
- synonym: city
  examples: |
    - town
- intent: 007
  examples:
  - text: |
      Shaken
    metadata: {mood: dry}
"""


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.txt", "__label__no Not to Paris, please\n\n__label__no\tNot #2: [sic]\n__label__007 Shaken\n"),
        ("a.train", "Not to Paris, please __label__no\r\nNot #2: [sic] __label__no\r\nShaken __label__007"),
        ("nlu.yml", RASA),
        ("nlu.txt", RASA.replace("\n", "\r\n")),
    ],
    ids=range(4),
)
def test_fasttext_and_rasa(read, name, content):
    expected = {"text": ["Not to Paris, please", "Not #2: [sic]", "Shaken"], "label": ["no", "no", "007"]}
    assert read(content, name).to_dict("list") == expected


def test_one_mention_of_a_fasttext_label_is_text(read):
    lines = ["What does __label__x mean?", "Hi"]
    assert read("\n".join(lines), "a.txt").to_dict("list") == {"text": lines}


def peak_megabytes(call):
    tracemalloc.start()
    try:
        result = call()
        return result, tracemalloc.get_traced_memory()[1] / 10**6
    finally:
        tracemalloc.stop()


def test_cells_at_a_sheets_far_edge_cost_little(read):
    content = workbook(a=[["text", "label"], *({"A": "Hi", "B": "a", "XFD": "x"} for _ in range(300))])
    frame, peak = peak_megabytes(lambda: read(content, "a.xlsx"))
    assert frame.to_dict("list") == {"text": ["Hi"] * 300, "label": ["a"] * 300, "column_16384": ["x"] * 300}
    assert peak < 10  # full rows would take 39 MB


def test_records_with_keys_of_their_own_cost_little_and_lose_nothing(read):
    records = [{"text": "Hi", "id": i, f"key{i}": i} for i in range(2000)]
    with pytest.warns(UserWarning, match="2,000 columns are nearly empty"):
        frame, peak = peak_megabytes(lambda: read("\n".join(map(json.dumps, records)), "a.jsonl"))
    assert list(frame) == ["text", "id", "other"] and list(frame.other) == [{f"key{i}": i} for i in range(2000)]
    assert peak < 10  # a column for each key would take 32 MB
    assert read(json.dumps(records[:200]), "a.json").shape == (200, 202)


def test_half_a_character_in_another_column_is_replaced(read):
    with pytest.warns(UserWarning, match="half of a character"):
        frame = read(json.dumps([{"text": "Hi", "user": "Jo\ud83d", "x\ud83d": [{"y": "\ud83d"}]}]), "a.json")
    assert frame.to_dict("records") == [{"text": "Hi", "user": "Jo\ufffd", "x\ufffd": [{"y": "\ufffd"}]}]


@pytest.mark.parametrize("digits", ["9" * 400, "9" * 5000], ids=len)
def test_a_huge_integer_keeps_its_digits(read, digits):
    content = f'{{"text": "Hi", "label": {digits}, "n": {digits}}}\n{{"text": "Bye", "label": 1, "n": 0.5}}'
    assert read(content, "a.jsonl").to_numpy().tolist() == [["Hi", digits, digits], ["Bye", "1", 0.5]]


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
