import csv
import json
import tempfile
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sarcasm_pipeline.core.errors import InputError
from sarcasm_pipeline.data.tables import read_table

CLEAN = 'id,text,image,label,split\n007,"oh, great",a/1.jpg,1,train\n860251483069140993,NA,,0,valid\n'
EXPECTED = [("007", "oh, great", "a/1.jpg", 1, "train"), ("860251483069140993", "NA", None, 0, "valid")]
HEADER = "id,text,image,label,split\n"


def read(content, name="posts.csv"):
    path = Path(name)
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return [
        (p.id, p.text, p.picture and Path(p.picture.path).relative_to(Path.cwd()).as_posix(), p.label, p.split)
        for p in read_table(path).posts
    ]


FORMS = {
    "clean": CLEAN,
    "BOM and CRLF": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "semicolons": "id;text;image;label;split\n007;oh, great;a/1.jpg;1,0;train\n860251483069140993;NA;;0,0;valid",
    "tabs": "id\ttext\timage\tlabel\tsplit\n007\toh, great\ta/1.jpg\t1\ttrain\n860251483069140993\tNA\t\t0\tvalid",
    "header case": CLEAN.replace(HEADER, ' ID ,"Text", Image,LABEL,Split\n'),
    "spaces after commas": CLEAN.replace(',"oh', ', "oh').replace(",1,train", ", 1 , train"),
    "title": "My posts, by label; 2026\n\n" + CLEAN,
    "empty rows": CLEAN.replace("train\n", "train\n\n,,,,\n  \n") + ",,,,\n",
    "empty columns": CLEAN.replace("\n", ",,\n"),
    "repeated header": CLEAN.replace("train\n", "train\n" + HEADER),
    "words": CLEAN.replace("1,train", "Sarcastic,TRAIN").replace("0,valid", "not sarcastic,Dev"),
    "booleans": CLEAN.replace("1,train", "TRUE,train").replace("0,valid", "0.0,validation"),
    "Windows path": CLEAN.replace("a/1", "a\\1"),
}


@pytest.mark.parametrize("form", FORMS)
def test_a_file_as_people_save_it_reads_as_the_clean_one(form):
    assert read(FORMS[form]) == EXPECTED


def test_json_lines_keep_numbers_exact():
    lines = [
        {"ID": "007", "Text": "oh, great", "image": "a/1.jpg", "label": True, "split": "train"},
        {"id": 860251483069140993, "text": "NA", "image": None, "label": 0.0, "split": "val"},
    ]
    assert read("\n\n".join(map(json.dumps, lines)), "posts.JSONL") == EXPECTED


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "no column named: id, text"),
        (HEADER, "holds no posts"),
        ("id,text,image,split\n1,a,,train", "no column named: label"),
        ("id,text,Text,label,split\n", "two columns are named 'text'"),
        (HEADER + "1,a,,2,train", "line 2: the label is '2'"),
        (HEADER + "1,a,,-1,train", "line 2: the label is '-1'"),
        (HEADER + "1,a,,,train", "line 2: the label is ''"),
        (HEADER + "1,a,,1,holdout", "line 2: the split is 'holdout'"),
        (HEADER + "1,a,,1,train\n\n1,b,,0,test", "line 4: the id '1' is also at line 2"),
        (HEADER + "8.6E+17,a,,1,train", "line 2: a spreadsheet rounded"),
        (HEADER + "1,oh, great,,1,train", "line 2: 6 cells under 5 columns"),
        (HEADER + "1,a,1", "line 2: 3 cells under 5 columns"),
        (HEADER + '1,"great,,1,train\n2,b,,0,test', "line 2: a quote is out of place"),
        (HEADER + '1,"great,,1,train\n2,six feet 2",,0,test', "lines 2-3: a quote at the start"),
        ('id,label,split,text\n1,1,train,"so good\n2,0,train,6 ft 2"', "lines 2-3: a quote at the start"),
        ("id,label,split,text,\n1,1,train,hi, there", "line 2: 5 cells under 4 columns"),
        (HEADER + "1," + "x" * 100_001 + ",,1,train", "longer than the limit"),
        ((HEADER + "1,café,,1,train").encode("cp1252"), "line 2: not UTF-8"),
    ],
    ids=lambda value: str(value)[-30:],
)
def test_a_faulty_file_is_refused_with_its_line(content, message):
    with pytest.raises(InputError, match=message):
        read(content)


@pytest.mark.parametrize(
    ("line", "message"),
    [("{oops", "line 2: not valid JSON"), ("[1]", "line 2: write one post"), ('{"id": 2}', "line 2: no 'text'")],
)
def test_faulty_json_lines_are_refused_with_their_line(line, message):
    with pytest.raises(InputError, match=message):
        read('{"id": 1, "text": "a", "label": 1, "split": "test"}\n' + line, "posts.jsonl")


@given(st.lists(st.text(st.characters(codec="utf-8", exclude_characters="\r")), min_size=1), st.sampled_from(",;\t|"))
def test_any_texts_survive_both_formats(texts, separator):
    rows = [{"id": number, "text": text, "label": 1, "split": "test"} for number, text in enumerate(texts)]
    with tempfile.TemporaryDirectory() as folder:
        table, lines = Path(folder, "a.csv"), Path(folder, "a.jsonl")
        with table.open("w", newline="", encoding="utf-8") as file:
            writer = csv.DictWriter(file, list(rows[0]), delimiter=separator, quoting=csv.QUOTE_NONNUMERIC)
            writer.writeheader()
            writer.writerows(rows)
        lines.write_text("\n".join(json.dumps(row, ensure_ascii=False) for row in rows), encoding="utf-8")
        assert [[post.text for post in read_table(path).posts] for path in (table, lines)] == [texts, texts]
