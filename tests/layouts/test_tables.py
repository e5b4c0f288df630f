import os
import random

import pytest
from layouts.trees import mask, named, paired, photos, save, sizes

import pixmill as pm
from pixmill.layouts import long_lists, survey

TABLE = 'image,finding\na1.png,crack\né2.png,"rust, early"\nc3.png,NA\n'
CLASSES = {"img/a1.png": "crack", "img/é2.png": "rust, early", "img/c3.png": "NA"}


@pytest.fixture
def root(tmp_path):
    return photos(tmp_path, *CLASSES)


def open_table(root, text, encoding="utf-8", **options):
    (root / "table.csv").write_bytes(text.encode(encoding))
    return pm.open(root, **options)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_encodings(root, encoding):
    assert named(open_table(root, TABLE.replace("\n", "\r\n"), encoding), root) == CLASSES


@pytest.mark.parametrize(
    "text",
    [
        "image;finding\na1.png;crack\né2.png;rust, early\nc3.png;NA\n",
        "sep=;\nFinding;Image\rcrack;A1.PNG\rrust, early;É2\rNA;c3\r",
        "image\tfinding\t\t\n a1 \t crack\t\t\n\t\t\t\ne\u03012\trust, early\nc3\tNA\nTotal\t3\n",
        f"Survey of welds,2024\n,\n{TABLE}image,finding\nExported on Monday\n",
        TABLE.removeprefix("image,finding\n"),
        ',image,finding\n0,C:\\old\\img\\a1.png,crack\n1,./img/é2.png,"rust, early"\n2,/x/img/c3.png,NA\n',
        'id,crack,"rust, early",NA,notes\na1,1.0,0.0,0.0,ok\né2,0,1E+00,0,\nc3,FALSE,,TRUE,ok\n',
    ],
)
def test_a_table_reads_the_same_however_it_was_saved(root, text):
    assert named(open_table(root, text), root) == CLASSES


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("image,dx,age\na1,mel,50\nc3,nv,60\n", "dx, age.*target="),
        ("id,dx\nz9,mel\na1,nv\n", r"not exist: z9 \(line 2\)"),
        ("id,dx\nffe,nv\na1,nv\n", "not exist: ffe"),
        ("image,label\na1,mel\nc3,\n", "without a label.*c3"),
        ("image,label\na1,\nc3,\n", "without a label"),
        ("image,label\na1,mel\na1,nv\n", "twice.*mel and nv"),
        ("image,A,B\na1,1,1\nc3,0,1\n", "more than one class in line 2"),
        ("image,label\na1,rust, early\nc3,x\n", "quotes"),
        ('image,label\na1,"rust\nc3,x\n', "never closed"),
        ("image,label,split\na1,x,train\na1,x,test\n", "both the train and the test"),
    ],
)
def test_faults_are_named(root, text, words):
    with pytest.raises(pm.DataError, match=words):
        open_table(root, text)


def test_target_group_and_split(root):
    text = "lesion_id,image_id,dx,age,PatientID,split\nL1,a1,mel,5,P1,Train\nL1,é2,nv,6,,Train\n,c3,nv,7,NA,valid\n"
    data = open_table(root, text, target="DX")
    assert (data.classes, data.groups.tolist(), sizes(data)) == (
        ["mel", "nv"],
        ["P1", "P1", ""],
        {"train": 2, "val": 1},
    )
    assert open_table(root, text, target="dx", group="age").groups.tolist() == ["5", "6", "7"]


def test_numbers_keep_their_ids_and_do_not_pass_for_files(tmp_path):
    photos(tmp_path, "0.png", "1.png", "2.png", "3.png")
    data = open_table(tmp_path, ",grade,id\n0,2,3\n1,0,2\n2,1.0,0\n3,10,1\n")
    assert {s.path.name: s.target for s in data} == {"3.png": 2, "2.png": 0, "0.png": 1, "1.png": 10}


def test_ids_whose_zeros_a_spreadsheet_removed(tmp_path):
    photos(tmp_path, "007.png", "010.png")
    assert named(open_table(tmp_path, "image,label\n7,a\n10,b\n"), tmp_path) == {"007.png": "a", "010.png": "b"}


def test_every_one_hot_column_is_a_class(root):
    assert open_table(root, "image,A,B,C\na1,1,0,0\nc3,0,0,1\n").classes == ["A", "B", "C"]


def test_lists_without_labels_or_without_files(tmp_path):
    photos(tmp_path, "images/pie/1.png", "images/soup/2.png")
    (lists := tmp_path / "meta").mkdir()
    (lists / "train.txt").write_text("pie/1\n")
    (lists / "test.txt").write_text("soup/2\n")
    assert named(pm.open(tmp_path).splits["test"], tmp_path) == {"images/soup/2.png": "soup"}
    (lists / "train.txt").write_text("images/pie/1.png 3\n")
    (lists / "test.txt").write_text("images/soup/2.png -1\n")
    assert pm.open(tmp_path).ids.tolist() == pm.open(lists / "train.txt").ids.tolist() == [3]
    (lists / "val.txt").write_text("gone 1\n")
    with pytest.raises(pm.DataError, match="names no image that exists"):
        pm.open(tmp_path)


def test_class_folders_are_not_overruled_by_a_table_of_other_facts(tmp_path):
    photos(tmp_path, "cat/a.png", "dog/b.png")
    data = open_table(tmp_path, "file,photographer,subject_id\na.png,Ann,S1\nb.png,Bo,S2\n")
    assert (data.classes, data.groups.tolist()) == (["cat", "dog"], ["S1", "S2"])


def test_a_table_of_images_and_masks(tmp_path):
    photos(tmp_path, "images/a.png")
    save(tmp_path / "labels/a.png", mask(1))
    for text in ("mask,image\nlabels/a.png,images/a.png\n", "image,mask\na.png,a.png\n"):
        assert paired(open_table(tmp_path, text), tmp_path) == {"images/a.png": "labels/a.png"}


def test_lists(tmp_path):
    photos(tmp_path, "day 1/shot 2.png", "day 1/b.png", "c.png")
    (tmp_path / "train.txt").write_bytes(b'\xef\xbb\xbf# notes\r\nday 1\\shot 2.png  3\r\n\r\n"day 1/b.png"\t0 \r\n')
    (tmp_path / "Val.txt").write_text("c.png 1")
    (tmp_path / "trainval.txt").write_text("c.png 1\nday 1/b.png 0\n")
    data = pm.open(tmp_path)
    assert (data.ids.tolist(), sizes(data)) == ([3, 0, 1], {"train": 2, "val": 1, "trainval": 2})
    (tmp_path / "classes.txt").write_text("crane\nb\nc\ncrane\ne\n")
    assert pm.open(tmp_path).classes == ["crane (0)", "b", "c", "crane (3)", "e"]
    (tmp_path / "Val.txt").write_text("day 1/c.png 1")
    with pytest.raises(pm.DataError, match=r"not exist: day 1/c\.png"):
        pm.open(tmp_path)


@pytest.mark.parametrize("line", ["d/{0}.png {1}\n", " d\\{0}.png \t{1} \r\n\r\n", "/old/d/{0}.png m/{0}.png\n"])
def test_long_lists_agree_with_the_general_reader(tmp_path, monkeypatch, line):
    monkeypatch.setattr(long_lists, "LONG_BYTES", 0)
    monkeypatch.setattr(long_lists, "_BLOCK", 50)
    stems = [f"é{'x' * number}" for number in range(20)]
    photos(tmp_path, *(f"{folder}/{stem}.png" for stem in stems for folder in "dm"))
    lines = [line.format(stem, 7 * number**2) for number, stem in enumerate(stems)]
    for name, own in {"train": lines[:15], "val": lines[15:], "trainval": lines[::-1]}.items():
        (tmp_path / f"{name}.txt").write_text("".join(own), newline="")

    def summary(data):
        targets = list(data.catalog.masks) if data.has_masks else data.ids.tolist()
        return list(data.catalog.images), targets, {name: part.rows.tolist() for name, part in data.splits.items()}

    fast = pm.open(tmp_path)
    assert isinstance(fast.catalog.images, long_lists.Paths)
    assert summary(fast) == summary(survey(tmp_path))
    (tmp_path / "val.txt").write_text(lines[0])
    with pytest.raises(pm.DataError, match="both"):
        pm.open(tmp_path)


def test_a_long_list_opens_without_looking_at_its_files(tmp_path, monkeypatch):
    photos(tmp_path, "d/image 0.png")
    (tmp_path / "train.txt").write_text("".join(f"d/image {number}.png {number % 9}\n" for number in range(20_000)))
    stat, asked = os.stat, []
    monkeypatch.setattr(os, "stat", lambda *given, **options: asked.append(given) or stat(*given, **options))
    data = pm.open(tmp_path)
    assert len(asked) < 100
    assert (len(data), data.ids[-1], data[0].target) == (20_000, 19_999 % 9, 0)
    with pytest.raises(pm.DataError, match=r"image 1\.png does not exist"):
        data[1]
    assert len(survey(tmp_path).catalog.problems[0].files) == 19_999


SEEDS = {
    "train.txt": "img/a1.png 0\nimg/c3.png 2\n",
    "val.txt": "img/a1.png img/c3.png\n",
    "table.csv": "image,A,B,patient,split\na1,1,0,P,train\nc3,0,1,Q,test\n",
    "labels.csv": TABLE,
    "colours.csv": "name,r,g,b\nsky,0,64,200\nroad,9,9,9\n",
    "colours.txt": "0 64 200 sky\n9 9 9 road\n",
    "colours.json": '{"classes": [{"title": "sky", "color": "#0040C8"}, {"name": "a", "color": [1, 2, 3]}]}',
}
PIECES = [*'",;\t\n\r #/\\.-0²٣', "\0", "9" * 30, "x" * 300, "..", ".png", "a1", "image", "label", "1e+99", "[]"]


@pytest.mark.parametrize("name", SEEDS)
def test_damaged_text_gives_a_dataset_or_a_data_error(root, name, monkeypatch):
    monkeypatch.setattr(long_lists, "LONG_BYTES", 0)
    rng, outcomes = random.Random(0), set()
    for _ in range(int(os.environ.get("PIXMILL_FUZZ", "150"))):
        raw = SEEDS[name].encode()
        for _ in range(rng.randint(1, 4)):
            at = rng.randrange(len(raw) + 1)
            piece = rng.choice([rng.choice(PIECES).encode(), rng.choice(PIECES).encode(), rng.randbytes(1), b""])
            raw = raw[:at] + piece + raw[at + rng.choice([0, 1, 6, 99]) :]
        (root / name).write_bytes(raw)
        try:
            data = rng.choice([pm.open, survey])(root, labels=root / name)
            outcomes.add(len([data.classes, *data]))
        except pm.DataError as error:
            outcomes.add(error.code)
    assert len(outcomes) > 1
