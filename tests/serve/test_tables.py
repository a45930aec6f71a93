"""POST /table gives what `sarc predict --data` gives, and reaches no file of the server's."""

import asyncio
import base64
import csv
import gzip
import http.client
import io
import json
import threading
from contextlib import closing
from functools import partial
from pathlib import Path
from urllib.parse import urlsplit

import pandas as pd
import pytest
from fastapi import UploadFile

from sarcasm_pipeline.data.columns import ReadingOptions
from sarcasm_pipeline.data.memory import post_from
from sarcasm_pipeline.inference.ensemble import Ensemble, EnsembleOptions
from sarcasm_pipeline.serve import uploads
from sarcasm_pipeline.serve.scheduling import Scheduler
from tests.support import encoded, noise, sarc, write_csv


def send(url, table, *pictures, column=()):
    """A file is a path, or a pair of a name and bytes."""
    parts = [('name="column"', one.encode()) for one in column]
    for field, file in [("table", table), *(("image", picture) for picture in pictures)]:
        name, data = file if isinstance(file, tuple) else (file, Path(file).read_bytes())
        parts.append((f'name="{field}"; filename="{name}"', data))
    body = b"".join(f"--cut\r\nContent-Disposition: form-data; {of}\r\n\r\n".encode() + x + b"\r\n" for of, x in parts)
    with closing(http.client.HTTPConnection(urlsplit(url).netloc, timeout=60)) as connection:
        connection.request(
            "POST", "/table", body + b"--cut--\r\n", {"Content-Type": "multipart/form-data; boundary=cut"}
        )
        response = connection.getresponse()
        return response.status, json.loads(response.read())


def test_the_download_is_the_file_that_predict_writes(url, demo_run, rows):
    rows = rows[:10]
    rows[0]["text"] = '=HYPERLINK("x") é'
    rows[1]["image"] = base64.b64encode(encoded(noise(1))).decode()
    rows[2] |= {"text": "", "image": ""}
    rows[3]["image"] = "3.jpg;4"
    write_csv(Path("posts.csv"), rows)
    sarc("predict", "--run", demo_run, "--data", "posts.csv", "--out", "scored.csv")
    status, answer = send(url, "posts.csv", *(f"{number}.jpg" for number in range(10)))
    served, written = (
        list(csv.DictReader(io.StringIO(text, newline="")))
        for text in (answer["csv"], Path("scored.csv").read_bytes().decode("utf-8-sig"))
    )
    assert [float(row.pop("probability") or -1) for row in served] == pytest.approx(
        [float(row.pop("probability") or -1) for row in written], abs=1e-3
    )
    assert status == 200 and served == written and served[0]["text"].startswith("'=")
    assert [bool(row["error"]) for row in answer["predictions"]] == [False, False, True, *[False] * 7]


def test_workbooks_parquet_and_json_are_read_with_the_columns_that_are_named(url):
    frame = pd.DataFrame({"said": ["a view", "awful"], "image": [encoded(noise(0)), b"not a picture"]})
    frame.to_parquet("posts.parquet")
    frame[["said"]].to_excel("posts.xlsx", index=False)
    first, second = send(url, "posts.parquet", column=["text=said"])[1]["predictions"]
    assert first["notes"] == [] and "The picture posts.parquet, row 2 cannot be read" in second["error"]
    assert "--column text=NAME" in send(url, "posts.xlsx")[1]["detail"]
    assert send(url, "posts.xlsx", column=["text = said"])[1]["columns"] == {"text": "said"}
    _, answer = send(url, ("../half.jsonl", rb'{"tweet": "view \ud83d"}'))
    assert answer["predictions"][0]["tweet"] == "view \ud83d" and "from 'tweet'" in answer["notes"][0]


def test_a_cell_finds_only_an_upload_and_only_if_no_other_has_its_name(url, rows):
    here = Path("0.jpg").resolve()
    cells = [here, here.as_uri(), "0.jpg", f"../../..{here}", "posts.csv", "a/1.jpg", "b/1.jpg", r"C:\c\2.jpg"]
    write_csv(Path("posts.csv"), [{"text": "view", "image": cell} for cell in cells])
    errors = [row["error"] for row in send(url, "posts.csv", "1.jpg", "2.jpg")[1]["predictions"]]
    assert all("was not uploaded" in error for error in errors[:5])
    assert all("several pictures are named '1.jpg'" in error for error in errors[5:7]) and errors[7] is None
    (linked,) = send(url, ("linked.csv", b"text,image\nview,https://pictures.invalid/1.jpg"))[1]["predictions"]
    assert "picture not fetched" in linked["notes"] and linked["error"] is None
    without = send(url, "posts.csv", column=["image="])[1]["predictions"]
    assert [row["notes"] for row in without] == [["no picture"]] * len(cells)


def test_a_table_that_cannot_be_scored_is_refused_under_its_own_name(url, monkeypatch):
    monkeypatch.setattr(uploads, "_MAX_UNPACKED", 100_000)
    pd.DataFrame({"text": ["a" * 60_000] * 2}).to_parquet("packed.parquet")
    picture = ("1.png", encoded(noise(0)))
    for files, message in [
        ([("long.csv", b"text\n" + b"a\n" * 5001)], "long.csv is over the limit of 5,000 rows"),
        (["packed.parquet"], "packed.parquet is over the limit of"),
        ([("blank.csv.gz", gzip.compress(b"text" + b"\n" * 200_000))], "blank.csv.gz is over the limit of"),
        ([("empty.csv", b"text\n")], "empty.csv holds no posts"),
        ([("broken.xlsx", b"text")], "broken.xlsx is not an Excel workbook"),
        ([("old.xls", b"text")], "sarc does not read old.xls"),
        ([("posts.csv", b"text\na\n"), picture, picture], "Two of the files are named '1.png'"),
    ]:
        status, answer = send(url, *files)
        assert status == 422 and answer["detail"].startswith(message)
    assert "FIELD=NAME" in send(url, "packed.parquet", column=["text"])[1]["detail"]


def test_a_table_holds_up_no_plain_request_and_stops_when_its_client_has_gone(demo_run, monkeypatch):
    ensemble = Ensemble(EnsembleOptions([demo_run]))
    scheduler, released, steps = Scheduler(ensemble), threading.Event(), []
    score = uploads.RowWorker.__call__
    monkeypatch.setattr(
        uploads.RowWorker, "__call__", lambda worker, rows: steps.append(released.wait(60)) or score(worker, rows)
    )

    async def gone():
        return True

    async def clients():
        upload = UploadFile(io.BytesIO(b"text\n" + b"view\n" * 500), filename="posts.csv")
        read = partial(uploads.UploadedTable, ensemble, upload, [], ReadingOptions(), None)
        table = asyncio.ensure_future(scheduler.answer_table(read, gone))
        plain = await scheduler.answer(lambda: post_from("view", None, None, None, None), False)
        assert "probability" in plain and not table.done()
        released.set()
        assert await table is None and steps == [True]

    asyncio.run(clients())
