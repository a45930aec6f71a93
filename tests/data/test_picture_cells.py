import base64
from pathlib import Path

import pytest
from PIL import Image

from sarcasm_pipeline import InputError
from sarcasm_pipeline.core.posts import Picture
from sarcasm_pipeline.data.pictures import as_picture, decode_picture
from tests.data.reading import posts
from tests.support import encoded, noise

PNG = encoded(noise(0))
URI = "data:image/png;base64," + base64.b64encode(PNG).decode()


def pictures(*cells, files=(), image_dir=None):
    for file in map(Path, files):
        file.parent.mkdir(parents=True, exist_ok=True)
        file.touch()
    found = posts([{"text": "a", "image": cell} for cell in cells], "a.json", image_dir and Path(image_dir))
    return [one.data or Path(one.path).relative_to(Path.cwd()).as_posix() for post in found for one in post.pictures]


@pytest.mark.parametrize("cell", [["a.jpg", None, "b"], "a.jpg; b;", '["a.jpg", "b.png"]', "['a.jpg', 'b', 'a.jpg']"])
def test_a_post_may_have_several_pictures(cell):
    assert pictures(cell, files=["b.png"]) == ["a.jpg", "b.png"]


def test_a_file_whose_name_has_a_semicolon_is_one_picture():
    assert pictures("a;b.jpg", "a;b", ["c;d.jpg"], files=["a;b.jpg"]) == ["a;b.jpg", "a;b.jpg", "c;d.jpg"]


@pytest.mark.parametrize("form", ["JPEG", "PNG", "GIF", "WEBP", "BMP", "TIFF", "AVIF"])
def test_bare_base64_is_known_by_its_start(form):
    data = encoded(noise(0), form)
    forms = base64.b64encode(data), base64.encodebytes(data), base64.urlsafe_b64encode(data).rstrip(b"=")
    assert pictures(*(one.decode() for one in forms)) == [data] * 3


def test_an_inline_picture_is_named_by_its_place():
    assert pictures(f"{URI};a.jpg;{URI}") == [PNG, "a.jpg", PNG]
    assert posts(f'text,image\na,"{URI}"')[0].pictures == (Picture("posts.csv, row 2", data=PNG),)


@pytest.mark.parametrize(
    ("cell", "message"),
    [
        (URI + "!", "not valid base64"),
        ("x" * 9000, "neither a path nor"),
        (["a"] * 101, "100 pictures"),
        ([[]], "single"),
    ],
    ids=["base64", "long", "many", "nested"],
)
def test_a_faulty_cell_is_refused_without_printing_it(cell, message):
    with pytest.raises(InputError, match=message) as error:
        pictures(cell)
    assert len(str(error.value)) < 250


@pytest.mark.parametrize(
    "cell",
    [
        "/data/upload/3/my cat.jpg",
        "/data/upload/3/8f2a1c0d-my cat.jpg",
        "/data/local-files/?d=batch/my%20cat.jpg",
        "http://localhost:8080/files/my%20cat.jpg?token=1",
        "s3://bucket/my cat.jpg",
        "D:\\work\\my cat.jpg",
    ],
)
def test_another_machines_path_is_found_by_its_file_name(cell):
    assert pictures(cell, files=["all/pets/my cat.jpg"], image_dir="all") == ["all/pets/my cat.jpg"]


def test_a_file_name_must_leave_no_doubt():
    files = ["all/a/1.jpg", "all/b/1.jpg", "all/b/2.jpg"]
    assert pictures("/srv/b/1.jpg", "a/2.jpg", files=files, image_dir="all") == ["all/b/1.jpg", "all/a/2.jpg"]
    with pytest.raises(InputError, match=r"'1.jpg' is 2 times in --image-dir"):
        pictures("/srv/1.jpg", image_dir="all")
    with pytest.raises(InputError, match="would be the same file"):
        pictures("/srv/a/2.jpg", "/srv/b/2.jpg", image_dir="all")


def test_whatever_python_holds_becomes_a_picture():
    assert as_picture("a;b.jpg") == as_picture(Path("a;b.jpg")) == Picture("a;b.jpg")
    assert as_picture(bytearray(PNG), "upload") == Picture("upload", data=PNG)
    for image in (noise(0), noise(0).convert("CMYK"), Image.new("RGBA", (3, 2), (0, 0, 0, 51))):
        assert decode_picture(as_picture(image).data).tobytes() == decode_picture(encoded(image, "TIFF")).tobytes()
    for bad in (b"", 5, Image.new("RGB", (0, 0))):
        with pytest.raises(ValueError, match="the image"):
            as_picture(bad)
