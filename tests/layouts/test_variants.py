"""The same datasets, as other people and programs save them."""

import pickle

import numpy as np
import pytest
import tifffile
from bs4 import dammit
from layouts.trees import mask, named, paired, photos, save, sizes
from PIL import Image
from scipy.io import savemat

import pixmill as pm
from pixmill.export import export

CUBE = np.random.default_rng(0).integers(1, 999, (4, 6, 7)).astype(np.int16)
HEADER = "ENVI\nlines = 4\nsamples = 6\nbands = 7\ndata type = 2\ninterleave = bip\n"


def table(root, header, *cells, name="labels.csv", encoding="utf-8"):
    photos(root, *(f"images/i{i}.png" for i in range(len(cells))))
    (root / name).parent.mkdir(exist_ok=True)
    (root / name).write_text("\n".join([header, *(f"i{i},{cell}" for i, cell in enumerate(cells))]), encoding)
    return root


@pytest.mark.parametrize("title", ["pid", "MRN", "id_patient", "patient_uid", "Patient #"])
def test_a_patient_is_one_group_however_the_id_is_typed(tmp_path, title):
    ids = ["P1", "p1", "007", "7", "7.0", "70", "7.5"]
    data = pm.open(table(tmp_path, f"image,label,{title}", *(f"a,{one}" for one in ids)))
    assert data.groups.tolist() == ["P1", "P1", "007", "007", "007", "70", "7.5"]


@pytest.mark.parametrize("cells", [("a", "#N/A"), ("a", "#REF!"), ("1", "NA"), ("1.0", "nan")])
def test_a_gap_is_not_a_class(tmp_path, cells):
    with pytest.raises(pm.DataError, match=r"without a label: \S*i1.png"):
        pm.open(table(tmp_path, "image,label", *cells))


@pytest.mark.parametrize(
    ("cells", "classes"),
    [(("EU", "NA"), ["EU", "NA"]), (("1", "-1"), ["-1", "1"]), (("sea  lion", "sea lion"), ["sea lion"])],
)
def test_class_names(tmp_path, cells, classes):
    assert pm.open(table(tmp_path, "image,label", *cells)).classes == classes


@pytest.mark.parametrize("name", ["annotations/table.csv", "metadata.txt", "meta/ground_truth.txt"])
def test_labels_are_found_in_less_usual_places(tmp_path, name):
    data = pm.open(table(tmp_path, "image,label", "cat", "dog", name=name))
    assert named(data, tmp_path) == {"images/i0.png": "cat", "images/i1.png": "dog"}


def test_each_split_folder_may_hold_its_own_table(tmp_path):
    table(tmp_path / "train", "image,label", "cat", "dog")
    table(tmp_path / "valid", "image,label", "dog")
    data = pm.open(tmp_path)
    assert sizes(data) == {"train": 2, "val": 1}
    assert named(data.splits["val"], tmp_path) == {"valid/images/i0.png": "dog"}


def test_text_never_depends_on_an_installed_detector(tmp_path, monkeypatch):
    monkeypatch.setattr(dammit, "_chardet_dammit", lambda _: "cp1251")
    data = pm.open(table(tmp_path, "image,label,note", "été,\x81", encoding="latin-1"))
    assert data.classes == ["été"]


def test_splits_with_unusual_names_survive_an_export(tmp_path):
    export(pm.open(table(tmp_path / "in", "image,label,split", "a,0", "b,0", "a,1", "b,1")), tmp_path / "out")
    assert sizes(pm.open(tmp_path / "out")) == {"0": 2, "1": 2}


def test_an_eval_folder_is_a_split(tmp_path):
    assert sizes(pm.open(photos(tmp_path, "train/a/1.png", "train/b/1.png", "eval/a/2.png"))) == {"train": 2, "eval": 1}


@pytest.mark.parametrize(("images", "others"), [("inputs", "targets"), ("X", "Y"), ("images", "depth")])
def test_twin_folders_are_not_taken_for_classes(tmp_path, images, others):
    photos(tmp_path, *(f"{folder}/{i}.png" for folder in (images, others) for i in range(3)))
    with pytest.raises(pm.DataError, match=f"pass {others} as labels="):
        pm.open(tmp_path)
    assert len(pm.open(tmp_path / images, labels=tmp_path / others)) == 3


def test_leading_zeros_do_not_part_a_pair(tmp_path):
    photos(tmp_path, "images/1.png", "images/10.png", "labelmaps/001.png", "labelmaps/010.png")
    expected = {"images/1.png": "labelmaps/001.png", "images/10.png": "labelmaps/010.png"}
    assert paired(pm.open(tmp_path), tmp_path) == expected


def test_a_picture_in_an_unread_format_is_not_passed_over(tmp_path):
    with pytest.raises(pm.DataError, match=r"2.tga is in a format that is not read"):
        list(pm.open(photos(tmp_path, "a/1.png", "b/2.tga")))


@pytest.mark.parametrize("classes", [None, ["sky", "road"]])
def test_palettes_that_number_colours_differently_need_a_colour_table(tmp_path, classes):
    (tmp_path / "masks").mkdir()
    for i, palette in enumerate(([0, 0, 255, 9, 9, 9], [9, 9, 9, 0, 0, 255]), 1):
        picture = Image.fromarray(mask(0, 1).astype(np.uint8))
        picture.putpalette(palette)
        picture.save(photos(tmp_path, f"images/{i}.png") / f"masks/{i}.png")
    with pytest.raises(pm.DataError, match="indices are not class ids"):
        list(pm.open(tmp_path, classes=classes))
    (tmp_path / "key.csv").write_text("1,sky 1,0,0,255\n2,road,9,9,9\n")
    data = pm.open(tmp_path, labels=tmp_path / "key.csv")
    assert data.classes == ["sky 1", "road"]
    np.testing.assert_array_equal([sample.target for sample in data], [mask(0, 1), mask(1, 0)])


def test_a_grey_gif_gives_its_values(tmp_path):
    for stored in (mask(255), mask(0, 3, 7)):
        np.testing.assert_array_equal(pm.read_mask(save(tmp_path / "a.gif", stored)), stored)


@pytest.mark.parametrize("count", [1, 2])
@pytest.mark.parametrize("key", ["gt", "map", "y", "groundT"])
@pytest.mark.parametrize("cube", [CUBE, CUBE.reshape(-1, 7, order="F").T])
def test_scenes_bring_their_labels_in_their_own_files(tmp_path, count, key, cube):
    for i in range(count):
        savemat(tmp_path / f"{i}.mat", {"data": cube, key: mask(0, 1, 2)})
    data = pm.open(tmp_path)
    np.testing.assert_array_equal([sample.image for sample in data], [CUBE] * count)
    np.testing.assert_array_equal([sample.target for sample in data], [mask(255, 0, 1)] * count)


@pytest.mark.parametrize("header", ["a.hdr", "a.bip.hdr"])
@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_an_envi_cube_is_found_by_its_data_files_name(tmp_path, header, encoding):
    CUBE.tofile(tmp_path / "a.bip")
    (tmp_path / header).write_text(HEADER + "wavelength units = µm\nwavelength = {1,2,3,4,5,6,7}", encoding)
    (tmp_path / "labels.csv").write_text("file,label\na.bip,leaf\n")
    data = pm.open(tmp_path)
    assert (data.classes, data.raster(0).wavelengths[0]) == (["leaf"], 1000)
    np.testing.assert_array_equal(data[0].image, CUBE)


@pytest.mark.parametrize("header", ["a.hdr", "a.tif.hdr"])
def test_an_envi_header_adds_its_lists_to_a_geotiff(tmp_path, header):
    tifffile.imwrite(tmp_path / "a.tif", CUBE.transpose(2, 0, 1), planarconfig="separate", photometric="minisblack")
    (tmp_path / header).write_text(HEADER + "file type = TIFF\nbbl = {0,1,1,1,1,1,1}")
    (sample,) = pm.open(tmp_path)
    np.testing.assert_array_equal(sample.image, CUBE[..., 1:])


def test_a_dataset_from_a_lambda_pickles(tmp_path):
    data = pm.open(photos(tmp_path, "1.png"), layout=lambda root: pm.Dataset.from_files(root.iterdir(), ["cat"]))
    assert named(pickle.loads(pickle.dumps(data)), tmp_path) == {"1.png": "cat"}


def test_an_empty_folder_of_masks_is_no_unlabelled_dataset(tmp_path):
    (photos(tmp_path, "images/1.png", "images/2.png") / "masks").mkdir()
    with pytest.raises(pm.DataError, match="without a mask"):
        pm.open(tmp_path)
    assert [finding.code for finding in pm.check(tmp_path).errors].count("missing-mask") == 1
    assert len(pm.open(tmp_path / "images")) == 2


@pytest.mark.parametrize("name", ["train", "Train", "training", "Training set"])
def test_the_training_split_is_known_by_any_usual_name(name):
    data = pm.Dataset.from_arrays([CUBE] * 3, [0, 1, 0], splits=["Test", name, name])
    assert data.splits["Test"].training.rows.tolist() == [1, 2]


def test_a_volume_may_be_one_voxel_wide():
    (sample,) = pm.Dataset.from_arrays([CUBE[:, :, None]], [mask(0, 1)[..., None]])
    assert (sample.image.shape, sample.target.shape) == ((4, 6, 1, 7), (4, 6, 1))
