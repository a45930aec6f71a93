import json
from pathlib import Path

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from sarcasm_pipeline.core.errors import InputError
from sarcasm_pipeline.data.columns import ReadingOptions
from sarcasm_pipeline.data.pictures import picture_bytes
from sarcasm_pipeline.data.tables import open_table, read_table

CLEAN = 'id,text,image,label,split\n007,"oh, great",a/1.jpg,1,train\n860251483069140993,NA,,0,valid\n'
EXPECTED = [("007", "oh, great", "a/1.jpg", 1, "train"), ("860251483069140993", "NA", None, 0, "valid")]
HEADER = "id,text,image,label,split\n"


def read(content, name="posts.csv", **layout):
    Path(name).write_bytes(content.encode() if isinstance(content, str) else content)
    return posts_in(Path(name), **layout)


def posts_in(path, **layout):
    return [
        (
            p.id,
            p.text,
            Path(p.pictures[0].path).relative_to(Path.cwd()).as_posix() if p.pictures else None,
            p.label,
            p.split,
        )
        for p in read_table(path, ReadingOptions(**layout)).posts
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
    "usual names": CLEAN.replace(HEADER, "tweet_id,Tweet,file name,is_sarcastic,set\n"),
    "a caption beside the text": CLEAN.replace("\n", ",caption\n"),
    "scientific": CLEAN.replace("1,train", "1.00E+00,train").replace("0,valid", "0E+00,valid"),
    "yes and no": CLEAN.replace("1,train", "Yes,train").replace("0,valid", "no,val"),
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
        ("", "holds no posts"),
        (HEADER, "holds no posts"),
        ("id,text,Text,label,split\n", "could each be the text"),
        ("tweet,caption,label\n", "choose with --column text=NAME"),
        (HEADER + "1,a,,1,train\n2,b,,0,", "row 3: the split is empty"),
        (HEADER + "1,a,,2,train", "row 2: the label is '2'"),
        (HEADER + "1,a,,-1,train", "row 2: the label is '-1'"),
        (HEADER + "1,a,,1,holdout", "row 2: the split is 'holdout'"),
        (HEADER + "1,a,,1,train\n\n1,b,,0,test", "row 4: the id '1' is also at row 2"),
        (HEADER + "8.6E+17,a,,1,train", "row 2: a spreadsheet rounded"),
        (HEADER + "1,oh, great,,1,train", "row 2: 6 cells under 5 columns"),
        (HEADER + "1,a,1", "row 2: 3 cells under 5 columns"),
        (HEADER + '1,"oh, great,,1,train\n2,b,,0,test', "row 2: a quote is out of place"),
        (HEADER + '1,"great,,1,train\n2,six feet 2",,0,test', "row 2: its 2 lines could be one text"),
        ('id,label,split,text\n1,1,train,"so good\n2,0,train,6 ft 2"', "row 2: its 2 lines could be one text"),
        ("id,label,split,text,\n1,1,train,hi, there", "row 2: 5 cells under 4 columns"),
        (HEADER + "1," + "x" * 100_001 + ",,1,train", "longer than the limit"),
        ((HEADER + "1,café,,1,train").encode("cp1252"), "line 2: not UTF-8"),
    ],
    ids=lambda value: str(value)[-30:],
)
def test_a_faulty_file_is_refused_with_its_row(content, message):
    with pytest.raises(InputError, match=message):
        read(content)


@pytest.mark.parametrize(
    ("line", "message"),
    [("{oops", "line 2: not valid JSON"), ("[1]", "line 2: write one post"), ('{"id": 1}', "line 2: the id '1' is")],
)
def test_faulty_json_lines_are_refused_with_their_line(line, message):
    with pytest.raises(InputError, match=message):
        read('{"id": 1, "text": "a", "label": 1, "split": "test"}\n' + line, "posts.jsonl")


HEADS = HEADER.strip().split(",")
RECORDS = [dict(zip(HEADS, post, strict=True)) for post in EXPECTED]


def workbook(*sheets):
    book = openpyxl.Workbook()
    book.active.append(["Read me first"])
    for rows in sheets:
        sheet = book.create_sheet()
        for row in rows:
            sheet.append(row)
    book.save("posts.xlsx")
    return Path("posts.xlsx")


def test_a_workbook_with_a_title_an_empty_row_and_a_cover_sheet():
    assert posts_in(workbook([["My posts"], [], HEADS, EXPECTED[0], [], EXPECTED[1]])) == EXPECTED
    assert posts_in(workbook([HEADS, [12.0, "=) great", None, True, "test"]])) == [("12", "=) great", None, 1, "test")]
    with pytest.raises(InputError, match="row 2: a spreadsheet rounded the id"):
        posts_in(workbook([HEADS, [860251483069140993, "a", None, 1, "test"]]))
    with pytest.raises(InputError, match="posts on the sheets"):
        posts_in(workbook([HEADS, EXPECTED[0]], [HEADS, EXPECTED[1]]))
    with pytest.raises(InputError, match="not an Excel workbook"):
        read(CLEAN, "posts.xlsx")


def test_json_and_parquet():
    assert read(json.dumps(RECORDS), "a.jsonl") == EXPECTED
    assert read(json.dumps(RECORDS), "a.json") == read(json.dumps({"n": 2, "posts": RECORDS}), "b.json") == EXPECTED
    pq.write_table(pa.Table.from_pylist(RECORDS), "posts.parquet")
    assert posts_in(Path("posts.parquet")) == EXPECTED


@pytest.mark.parametrize("wrap", [bytes, lambda data: {"bytes": data, "path": "x.jpg"}], ids=["bytes", "struct"])
def test_parquet_with_embedded_pictures(wrap):
    rows = [{"photo": data and wrap(data), "text": "a", "label": 1} for data in (b"first", None, b"third")]
    pq.write_table(pa.Table.from_pylist(rows), "posts.parquet", row_group_size=2)
    first, second, third = read_table(Path("posts.parquet"), ReadingOptions()).posts
    assert not second.pictures and [post.id for post in (first, second, third)] == ["1", "2", "3"]
    assert [data for _, data in picture_bytes([*first.pictures, *third.pictures])] == [b"first", b"third"]


def test_a_reviews_text_is_known_and_a_vague_name_gets_both_guesses():
    content = "Review ID,Review Text\nR1,lovely\n"
    assert [post[1] for post in read(content)] == ["lovely"]
    with pytest.raises(InputError, match="Did you mean 'Review ID' or 'Review Text'"):
        read(content, columns={"text": "Review"})


def test_a_folder_of_pictures_with_metadata():
    Path("memes").mkdir()
    Path("memes/metadata.jsonl").write_text('{"file_name": "1.png", "caption": "null", "label": "no"}')
    assert posts_in(Path("memes")) == [("1", "null", "memes/1.png", 0, "")]
    assert read_table(Path("memes"), ReadingOptions()).name == "memes"


def test_an_image_id_or_another_machines_path_finds_its_file():
    Path("42.png").touch()
    assert read("image_id,text,label\n42,a,1") == [("42", "a", "42.png", 1, "")]
    assert read("image,label\nC:\\Users\\me\\42.png,1") == [("1", "", "42.png", 1, "")]


def test_flags_name_columns_and_the_encoding():
    content = "nr;Beitrag;text;ironisch\n7;café;other;1".encode("cp1252")
    columns = {"id": "NR", "text": "beitrag", "label": "ironisch"}
    assert read(content, columns=columns, encoding="cp1252") == [("7", "café", None, 1, "")]
    for order in ("le", "be"):
        assert read(f"\ufeff{CLEAN}".encode(f"utf-16-{order}")) == EXPECTED
        assert read(CLEAN.encode(f"utf-16-{order}"), encoding=f"utf-16-{order}") == EXPECTED
    assert [post[0] for post in read(CLEAN, columns={"id": ""})] == ["1", "2"]
    with pytest.raises(InputError, match="Did you mean 'text'"):
        read(CLEAN, columns={"text": "txet"})


@pytest.mark.parametrize("text", ["well, well, well\nlook, look, look", "costs 1,000 or 2,000\nnot 3,000"])
def test_a_text_of_several_lines_with_commas_stays_one_post(text):
    assert read(f'id,text,label\n1,"{text}",1') == [("1", text, None, 1, "")]


def test_a_file_that_never_quotes_keeps_a_posts_own_quotes():
    texts = ['"Great" weather', '"unclosed', "plain"]
    assert [post[1] for post in read("text\tlabel\n" + "".join(f"{text}\t1\n" for text in texts), "a.tsv")] == texts


def test_a_picture_column_of_an_unknown_name_is_pointed_out(notes):
    read("text,Picture file,label\na,b.jpg,1")
    assert "'Picture file', name it with --column image=NAME" in notes[0]


@pytest.mark.parametrize(
    ("names", "named", "date"),
    [(["created", "Date"], {}, "Date"), (["created_at", "createdAt"], {}, "created_at"), (["a"], {"date": "a"}, "a")],
)
def test_the_column_of_dates_is_known_without_a_word(names, named, date, notes):
    file = open_table([dict.fromkeys(["text", "image", *names], "")], ReadingOptions(named))
    assert file.fields["date"] == date and not notes


def test_a_row_has_the_number_that_a_spreadsheet_shows():
    content = 'sep=,\nMy posts\n\ntext,label\n"one\n\nlong post",1\n\nfine,maybe'
    with pytest.raises(InputError, match="row 6: the label is 'maybe'"):
        read(content)


def test_only_columns_of_pictures_are_offered_as_the_picture(notes):
    read("text,Date,Likes,Avatar,label\na,2020-03-02,4,https://example.org/me.jpg,1")
    assert not notes
    read("image,Date,Likes,Remark,label\na.jpg,2020-03-02,4,so good,1")
    assert "If it is one of 'Remark', name it with --column text=NAME" in notes[0]


def test_a_post_that_comes_again_whole_is_taken_once(notes):
    assert [post[0] for post in read("id,text,label\n1,a,1\n2,b,0\n1,a,1")] == ["1", "2"]
    assert "comes again, with its id, at row 4" in notes[0]


def test_a_plain_folder_of_pictures_is_a_table(notes):
    for name in ("b;1.JPG", "a.png", "more/a.png", "notes.txt", ".hidden/c.png", "._a.png"):
        Path("memes", name).parent.mkdir(exist_ok=True)
        Path("memes", name).touch()
    file = open_table(Path("memes"), ReadingOptions())
    found = {post.id: [one.path for one in post.pictures] for post in (file.post(row, 0) for row in file.rows)}
    assert found == {name: [str(Path("memes", name).resolve())] for name in ("a.png", "b;1.JPG", "more/a.png")}
    assert notes[0].endswith("are not read: 'notes.txt'.")
    Path("memes/more/a.png").rename("memes/more/posts.csv")
    with pytest.raises(InputError, match=r"holds no pictures.* 'posts.csv'"):
        open_table(Path("memes/more"), ReadingOptions())


def test_a_post_whose_picture_is_an_address_keeps_its_text(notes):
    address = "https://example.org/a.jpg"
    content = f"text,image,label\nso good,{address},1\nboth,{address};b.jpg,0\n,{address},0"
    assert [post[1:3] for post in read(content)] == [("so good", None), ("both", "b.jpg"), ("", None)]
    assert "a picture of row 2, row 3, row 4 is a web address" in notes[0]
    file = open_table(Path("posts.csv"), ReadingOptions())
    first, _, bare = file.rows
    assert file.post(first, 1).text == "so good" and file.notes(first) == ["picture not fetched"]
    assert file.notes(first, ignore=["image"]) == []
    with pytest.raises(ValueError, match="sarc does not fetch"):
        file.post(bare, 3)
