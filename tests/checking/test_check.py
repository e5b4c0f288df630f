"""Each fault is planted in sound data, and must be reported with its own files and no others."""

import shutil
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
from PIL import Image, ImageOps
from smooth_pictures import class_folders, mask, pairs, picture, save

import pixmill as pm
from pixmill import formats
from pixmill.checking.findings import CODES


def found(report, root=None):
    """(severity, code, files) for each finding, with paths from the root."""
    return sorted(
        (f.severity, f.code, sorted(Path(name).relative_to(root).as_posix() if root else name for name in f.files))
        for f in report.findings
    )


def codes(report):
    return sorted({finding.code for finding in report.findings})


def cubes(count=4, bands=8):
    return list(np.random.default_rng(0).uniform(1, 2, (count, 12, 10, bands)).astype(np.float32))


@pytest.mark.parametrize("build", [class_folders, pairs])
def test_sound_data_has_no_findings_and_each_file_is_decoded_once(build, tmp_path, monkeypatch):
    build(tmp_path)
    reads, read, steps = Counter(), formats._read, []
    monkeypatch.setattr(formats, "_read", lambda path, *rest: reads.update([path]) or read(path, *rest))
    report = pm.check(tmp_path, progress=lambda done, total: steps.append(done / total))
    assert report.findings == [] and report.ok
    assert len(reads) == 12 and reads.total() <= 13  # the first image also says what kind of data this is
    assert steps == sorted(steps) and steps[-1] == 1


def test_damaged_files_are_all_reported_even_the_first(tmp_path):
    class_folders(tmp_path)
    cut = tmp_path / "train/cat/0.jpg"
    cut.write_bytes(cut.read_bytes()[:900])
    (tmp_path / "val/dog/9.jpg").write_bytes(b"")
    (tmp_path / "val/cat/7.jpg").write_text("<html>404</html>")
    report = pm.check(tmp_path)
    assert sorted(files for _, _, files in found(report, tmp_path)) == [
        ["train/cat/0.jpg"],
        ["val/cat/7.jpg"],
        ["val/dog/9.jpg"],
    ]
    assert all(finding.severity == "error" and finding.fix for finding in report.findings)


@pytest.mark.parametrize("name", ["nothing", "empty", "notes.txt"])
def test_a_path_that_holds_no_dataset_is_a_finding(tmp_path, name):
    (tmp_path / "empty").mkdir()
    (tmp_path / "notes.txt").write_text("hello")
    report = pm.check(tmp_path / name)
    assert not report.ok and name in str(report) and name in report.to_html()


def test_data_of_which_nothing_can_be_read_still_gives_a_report(tmp_path):
    for path in pairs(tmp_path, count=2).glob("*/*"):
        path.write_bytes(b"")
    report = pm.check(tmp_path)
    assert [files for *_, files in found(report, tmp_path)] == [
        [f"{f}/{n}.png"] for f in ("images", "masks") for n in "01"
    ]
    assert "images/0.png" in report.to_html()


def test_broken_pairs_are_all_reported_in_one_run(tmp_path):
    pairs(tmp_path)
    (tmp_path / "masks/0.png").unlink()
    (tmp_path / "images/0.png").write_bytes(b"")
    (tmp_path / "images/1.png").unlink()
    save(mask(2, (95, 72), ids=(0, 9)), tmp_path / "masks/2.png")
    report = pm.check(tmp_path, classes=list("abcde"))
    assert found(report, tmp_path) == [
        ("error", "empty", ["images/0.png"]),
        ("error", "missing-mask", ["images/0.png"]),
        ("error", "orphan-mask", ["masks/1.png"]),
        ("error", "size-mismatch", ["images/2.png", "masks/2.png"]),
        ("error", "unknown-label", ["masks/2.png"]),
    ]


def test_copies_are_errors_across_splits_and_warnings_within_one(tmp_path):
    class_folders(tmp_path)
    save(ImageOps.mirror(picture(0)).resize((72, 54)), tmp_path / "val/cat/small.jpg")
    shutil.copy(tmp_path / "train/cat/1.jpg", tmp_path / "train/dog/again.jpg")
    assert found(pm.check(tmp_path), tmp_path) == [
        ("error", "duplicate-across-splits", ["train/cat/0.jpg", "val/cat/small.jpg"]),
        ("warning", "conflicting-labels", ["train/cat/1.jpg", "train/dog/again.jpg"]),
        ("warning", "duplicate", ["train/cat/1.jpg", "train/dog/again.jpg"]),
    ]


def test_one_picture_with_two_masks(tmp_path):
    shutil.copy(pairs(tmp_path) / "images/0.png", tmp_path / "images/1.png")
    assert codes(pm.check(tmp_path)) == ["conflicting-labels", "duplicate"]
    shutil.copy(tmp_path / "masks/0.png", tmp_path / "masks/1.png")
    assert codes(pm.check(tmp_path)) == ["duplicate"]


def test_a_group_in_two_splits():
    data = pm.Dataset.from_arrays(
        cubes(6), [0] * 6, groups=["a", "b", "", "a", "c", ""], splits=["train"] * 3 + ["test"] * 3
    )
    report = pm.check(data)
    assert found(report) == [("error", "group-across-splits", ["item 0", "item 3"])]
    assert report.caveat is None


def test_splits_that_overlap_by_design_are_no_leak():
    data = pm.Dataset.from_arrays(cubes(6), [0] * 6, groups=list("aabbcc"))

    def check(**rows):
        return pm.check(data.with_splits({name: data.subset(own) for name, own in rows.items()}))

    assert check(train=[0, 1], val=[2, 3], trainval=[0, 1, 2, 3], test=[4, 5]).findings == []
    assert found(check(train=[0, 1, 2, 3], val=[2, 3])) == [("error", "split-overlap", ["item 2", "item 3"])]


@pytest.mark.parametrize("names", [("val", "eval"), ("test", "latest"), ("train", "eval"), ("Training", "Testing")])
def test_splits_whose_names_only_look_alike_must_stay_apart(names):
    data = pm.Dataset.from_arrays(cubes(1) * 2, [0, 0])
    report = pm.check(data.with_splits({name: data.subset([i]) for i, name in enumerate(names)}))
    assert codes(report) == ["duplicate-across-splits"]


def test_overlapping_patches_between_the_parts_of_a_scene():
    labels = np.kron([[1, 2, 1], [2, 1, 2]], np.ones((20, 20), np.uint8))
    data = pm.Dataset.from_arrays([np.random.default_rng(0).random((40, 60, 6))], [labels])
    shares = {"train": 0.5, "test": 0.5}
    leaky = pm.check(pm.split(data, shares, patch=5, method="random"))
    assert codes(leaky) == ["patch-overlap"] and "100.0%" in leaky.findings[0].message
    parts = pm.split(data, shares, patch=5)
    report = pm.check(parts)
    assert report.ok
    assert sum(own.splits["test"] for own in report.overview.classes) == parts["test"].regions[0].sum()


def test_absent_and_rare_classes():
    data = pm.Dataset.from_arrays(cubes(14), ["cat"] * 11 + ["dog", "cat", "cat"], splits=["train"] * 12 + ["val"] * 2)
    absent, imbalance = pm.check(data).findings
    assert (absent.code, imbalance.code) == ("absent-class", "imbalance")
    assert "val" in absent.message and "dog" in absent.message and "11 times" in imbalance.message


@pytest.mark.parametrize("value", [0, 255])
def test_an_empty_mask(tmp_path, value):
    save(mask(0, ids=[value]), pairs(tmp_path) / "masks/3.png")
    assert found(pm.check(tmp_path), tmp_path) == [("warning", "empty-mask", ["masks/3.png"])]


@pytest.mark.parametrize(("usual", "odd"), [(1, 255), (255, 1)])
def test_black_and_white_masks_among_masks_of_ids(tmp_path, usual, odd):
    save(mask(0, ids=(0, odd)), pairs(tmp_path, (0, usual)) / "masks/3.png")
    assert found(pm.check(tmp_path), tmp_path) == [("error", "mixed-mask-ids", ["masks/3.png"])]
    assert pm.check(tmp_path, classes={0: "background", 1: "object", 255: "object"}).findings == []


def test_a_stray_id_where_there_is_no_table(tmp_path):
    save(mask(0, ids=(0, 1, 9)), pairs(tmp_path) / "masks/3.png")
    assert found(pm.check(tmp_path), tmp_path) == [("warning", "stray-label", ["masks/3.png"])]


@pytest.mark.parametrize("ids", [(0, 1, 2, 3, 4), (0, 255)])
@pytest.mark.parametrize("fault", ["jpeg-mask", "blended-mask"])
def test_a_spoiled_mask_is_named_and_the_others_are_not(tmp_path, ids, fault):
    pairs(tmp_path, ids)
    if fault == "jpeg-mask":
        save(mask(3, ids=ids), tmp_path / "masks/3.png", format="jpeg")
    else:
        save(mask(3, (70, 50), ids).resize((96, 72), Image.Resampling.BILINEAR), tmp_path / "masks/3.png")
    report = pm.check(tmp_path)
    assert ("warning", fault, ["masks/3.png"]) in found(report, tmp_path)
    assert {name for *_, files in found(report, tmp_path) for name in files} == {"masks/3.png"}


def test_masks_from_which_no_table_can_be_made_do_not_hide_other_faults(tmp_path):
    (pairs(tmp_path, (0, 128, 255)) / "images/2.png").write_bytes(b"")
    assert codes(pm.check(tmp_path)) == ["empty", "grey-levels"]


def test_one_colour_mask_does_not_hide_the_faults_of_the_others(tmp_path):
    save(picture(1), pairs(tmp_path) / "masks/1.png")
    save(mask(0, ids=[0]), tmp_path / "masks/2.png")
    save(mask(0, ids=(0, 1, 9)), tmp_path / "masks/3.png")
    assert found(pm.check(tmp_path), tmp_path) == [
        ("error", "colour-mask", ["masks/1.png"]),
        ("warning", "empty-mask", ["masks/2.png"]),
        ("warning", "stray-label", ["masks/3.png"]),
    ]


def test_masks_that_are_all_empty(tmp_path):
    report = pm.check(pairs(tmp_path, ids=[0], count=2))
    assert found(report, tmp_path) == [("warning", "empty-mask", ["masks/0.png", "masks/1.png"])]
    assert codes(pm.check(pm.Dataset.from_arrays(cubes(1), [np.zeros((12, 10), int)]))) == ["empty-mask"]


def test_exif_rotation_beside_a_mask(tmp_path):
    (pairs(tmp_path) / "images/4.png").unlink()
    exif = Image.Exif()
    exif[0x0112] = 3
    save(picture(4), tmp_path / "images/4.jpg", exif=exif)
    assert found(pm.check(tmp_path), tmp_path) == [("warning", "exif-rotation", ["images/4.jpg", "masks/4.png"])]
    assert pm.check(tmp_path, exif=False).findings == []


@pytest.mark.parametrize(
    ("where", "value", "code"),
    [
        (np.s_[..., 3], 1.5, "constant-band"),
        (np.s_[..., 3], np.nan, "no-data-band"),
        (np.s_[2, 2, 2], np.inf, "missing-values"),
        (np.s_[...], 0, "blank-image"),
        (np.s_[...], np.nan, "blank-image"),
        (np.s_[0, 0], 5000, "mixed-ranges"),
    ],
)
def test_bad_values(where, value, code):
    images = cubes()
    images[2][where] = value
    assert found(pm.check(pm.Dataset.from_arrays(images))) == [("warning", code, ["item 2"])]


def test_no_data_counts_only_where_it_is_declared():
    cube = cubes(1)[0]
    cube[0] = -9999
    assert codes(pm.check(pm.Dataset.from_arrays([cube]))) == ["undeclared-no-data"]
    assert codes(pm.check(pm.Dataset.from_arrays([pm.Raster(cube, nodata=-9999)]))) == ["missing-values"]


def test_the_odd_image_is_blamed_even_when_it_comes_first(tmp_path):
    for n, image in enumerate([*cubes(1, bands=7), cubes(2)[1].astype(np.float64), *cubes(5)[2:]]):
        np.save(tmp_path / f"{n}.npy", image)
    assert found(pm.check(tmp_path, axes="HWC"), tmp_path) == [
        ("error", "band-mismatch", ["0.npy"]),
        ("warning", "mixed-types", ["1.npy"]),
    ]


def test_grey_colour_and_opaque_photos_go_together(tmp_path):
    for n, mode in enumerate(["L", "RGB", "RGBA"]):
        save(picture(n).convert(mode), tmp_path / f"{n}.png")
    assert pm.check(tmp_path).findings == []


def test_mixed_spacings():
    volumes = [pm.Raster(cube[..., None], spacing=(z, 1, 1)) for cube, z in zip(cubes(), (2, 5, 2, 2.05), strict=True)]
    assert found(pm.check(pm.Dataset.from_arrays(volumes))) == [("warning", "mixed-spacings", ["item 1"])]


@pytest.mark.parametrize(("dtype", "bands"), [(np.uint8, 3), (np.uint8, 1), (">i2", 7), (np.float32, 300)])
def test_band_statistics_equal_numpy(dtype, bands):
    rng = np.random.default_rng(0)
    images = [rng.integers(3, 256, (5 + n, 23, bands)).astype(dtype) for n in range(40)]
    if dtype == np.float32:
        images[0][:2] = np.nan
    values = np.concatenate([image.reshape(-1, bands) for image in images]).astype(np.float64)
    table = [(b.min, b.max, b.mean, b.std) for b in pm.check(pm.Dataset.from_arrays(images)).overview.bands]
    np.testing.assert_allclose(
        table, np.transpose([f(values, 0) for f in (np.nanmin, np.nanmax, np.nanmean, np.nanstd)])
    )


def test_class_counts_equal_numpy():
    masks = [np.asarray(mask(n, ids=(0, 1, 1, 2, 255))) for n in range(4)]
    data = pm.Dataset.from_arrays([np.asarray(picture(n)) for n in range(4)], masks, splits=["train"] * 3 + ["val"])
    for train_id, own in enumerate(pm.check(data).overview.classes):
        counts = [int((one == train_id).sum()) for one in masks]
        assert (own.total, own.splits) == (sum(counts), {"train": sum(counts[:3]), "val": counts[3]})


def test_every_code_is_documented():
    manual = (Path(__file__).parents[2] / "docs/checking.md").read_text()
    assert [code for code, (severity, _) in CODES.items() if f"| `{code}` | {severity} |" not in manual] == []


@pytest.mark.parametrize(
    "folder",
    [
        "segmentation/camvid",
        "segmentation/voc2012",
        "segmentation/ade20k",
        "dermoscopy/isic_224",
        "volumes/msd_hippocampus",
    ],
)
def test_sound_real_data_has_no_error(real_data, folder):
    report = pm.check(real_data / folder)
    assert report.errors == []
    assert not {"blended-mask", "jpeg-mask", "duplicate", "stray-label"} & set(codes(report))
