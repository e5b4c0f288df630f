import json

import numpy as np
import pytest
import SimpleITK as sitk
from layouts.trees import mask, paired, pairs, photos, save, sizes
from scipy.io import savemat

import pixmill as pm
from pixmill.layouts import survey


def build(root, expected):
    for image, labels in expected.items():
        photos(root, image)
        save(root / labels, mask(0, 1))
    return root


@pytest.mark.parametrize(
    ("image", "labels"),
    [
        ("images/t_{}.jpg", "masks/t_{}_mask.png"),
        ("image/{}.png", "label/{}.png"),
        ("top/Images/A{}.JPG", "top/Masks/a{}.png"),
        ("img/img_{}.png", "gt/seg_{}.png"),
        ("CXR_png/{}_sat.png", "masks/{}_mask.png"),
        ("train/{}.png", "train_labels/{}_L.png"),
        ("Tile {}/images/part.jpg", "Tile {}/masks/part.png"),
        ("images/day {}/part.jpg", "annotations/day {}/part.png"),
        ("imagesTr/case_{}_0000.png", "labelsTr/case_{}.png"),
        ("T1-2_Training_Input/I_{}.jpg", "T1_Training_GroundTruth/I_{}_segmentation.png"),
        ("benign/benign ({}).png", "benign/benign ({})_mask.png"),
    ],
)
def test_images_meet_their_own_masks(tmp_path, image, labels):
    expected = {image.format(number): labels.format(number) for number in (1, 2, 10, 21)}
    assert paired(pm.open(build(tmp_path, expected)), tmp_path) == expected


@pytest.mark.parametrize("pattern", ["{split}/{role}/1.png", "{role}/{split}/1.png", "{split}_{role}/1.png"])
def test_splits_with_repeated_names(tmp_path, pattern):
    expected = {
        pattern.format(split=split, role="images"): pattern.format(split=split, role="masks")
        for split in ("train", "validation")
    }
    data = pm.open(build(tmp_path, expected))
    assert (paired(data, tmp_path), sizes(data)) == (expected, {"train": 1, "val": 1})


def test_survey_reports_each_fault_and_keeps_the_rest(tmp_path):
    pairs(tmp_path, [0], [1], [1], [1])
    (tmp_path / "masks/1.png").unlink()
    (tmp_path / "images/2.png").unlink()
    photos(tmp_path, "images/3.jpg")
    data = survey(tmp_path)
    assert paired(data, tmp_path) == {"images/0.png": "masks/0.png"}
    assert {problem.code for problem in data.catalog.problems} == {"missing-mask", "orphan-mask", "ambiguous-pair"}
    with pytest.raises(pm.DataError):
        pm.open(tmp_path)


def test_a_mask_of_another_size_names_both_files(tmp_path):
    save(pairs(tmp_path, [1]) / "masks/0.png", np.ones((6, 4)))
    with pytest.raises(pm.DataError, match=r"masks/0.png has size 6 x 4.*images/0.png.*exif=False"):
        pm.open(tmp_path)[0]


def test_two_folders_of_masks_need_a_choice(tmp_path):
    save(pairs(tmp_path, [1]) / "labels/0.png", mask(2))
    with pytest.raises(pm.DataError, match="labels="):
        pm.open(tmp_path)
    assert pm.open(tmp_path / "images", labels=tmp_path / "labels")[0].target.max() == 2


def test_lists_and_tables_add_splits_and_groups(tmp_path):
    pairs(tmp_path, [0], [1], [1])
    (tmp_path / "train.txt").write_text("0\n2\n")
    (tmp_path / "val.txt").write_text("1\n")
    (tmp_path / "people.csv").write_text("file,patient_id\n0.png,A\n1.png,B\n2.png,A\n")
    data = pm.open(tmp_path)
    assert data.has_masks
    assert data.splits["train"].groups.tolist() == ["A", "A"]
    assert data.splits["val"][0].path == tmp_path / "images/1.png"


@pytest.mark.parametrize("labels", [{"0": "air", "1": "liver", "2": "tumour"}, {"air": 0, "liver": 1, "tumour": 2}])
def test_decathlon(tmp_path, labels, caplog):
    task = build(tmp_path / "Task03", {"imagesTr/a_1.png": "labelsTr/a_1.png"})
    photos(task, "imagesTs/a_2.png")
    (task / "dataset.json").write_text(json.dumps({"labels": labels}))
    for path in (tmp_path, task / "dataset.json"):
        data = pm.open(path)
        assert (len(data), data.classes) == (1, ["air", "liver", "tumour"])
    assert "a_2.png" in caplog.text


def test_a_scene_is_found_in_its_folder_or_its_own_file(tmp_path):
    cube, truth = np.random.default_rng(0).random((4, 6, 9)), mask(0, 1, 10, 14)
    savemat(tmp_path / "Farm_corrected.mat", {"cube": cube.transpose(2, 0, 1)})
    savemat(tmp_path / "Farm_gt.mat", {"gt": truth})
    opened = [pm.open(tmp_path), pm.open(tmp_path / "Farm_corrected.mat", labels=tmp_path / "Farm_gt.mat")]
    savemat(tmp_path / "both.mat", {"hsi": cube, "gtImg": truth})
    savemat(tmp_path / "named.mat", {"hsi": cube, "a": truth, "b": truth * 0})
    for data in (*opened, pm.open(tmp_path / "both.mat"), pm.open(tmp_path / "named.mat", labels_key="a")):
        np.testing.assert_array_equal(data[0].image, cube)
        np.testing.assert_array_equal(data[0].target, mask(255, 0, 1, 2))


def test_a_flipped_volume_mask_is_the_same_with_or_without_its_image(tmp_path):
    truth = np.random.default_rng(0).integers(0, 3, (3, 4, 5), np.uint8)
    image = sitk.GetImageFromArray(truth)
    sitk.WriteImage(image, tmp_path / "ct.nii.gz")
    sitk.WriteImage(sitk.DICOMOrient(image, "SAR"), tmp_path / "ct_seg.nii.gz")
    data = pm.open(tmp_path)
    np.testing.assert_array_equal([data.mask(0), data[0].target], [truth, truth])
    np.testing.assert_array_equal(data.class_counts(), np.bincount(truth.ravel()))


def test_scenes_share_one_label_table(tmp_path):
    for name, ids in (("a", (0, 3)), ("b", (0, 7))):
        save(tmp_path / f"{name}.npy", np.ones((4, 6, 8)))
        save(tmp_path / f"{name}_gt.npy", mask(*ids))
    assert [s.target[0, :2].tolist() for s in pm.open(tmp_path)] == [[255, 0], [255, 1]]


@pytest.mark.parametrize(("kind", "stored"), [("labelIds", (0, 7, 26, 33)), ("labelTrainIds", (255, 0, 13, 18))])
def test_cityscapes_in_two_archives(tmp_path, kind, stored):
    for split, quality in (("train", "gtFine"), ("val", "gtFine"), ("train_extra", "gtCoarse")):
        photos(tmp_path, f"leftImg8bit_trainvaltest/leftImg8bit/{split}/ulm/{split}_1_leftImg8bit.png")
        save(tmp_path / f"{quality}_x/{quality}/{split}/ulm/{split}_1_{quality}_{kind}.png", mask(*stored))
        if quality == "gtFine":
            save(tmp_path / f"gtCoarse_x/gtCoarse/{split}/ulm/{split}_1_gtCoarse_{kind}.png", mask(stored[1]))
    data = pm.open(tmp_path)
    assert (len(data.classes), data.classes[13], sizes(data)) == (19, "car", {"train": 1, "val": 1, "train_extra": 1})
    assert all(s.target[0, :4].tolist() == [255, 0, 13, 18] for s in data)
    assert not pm.open(tmp_path, layout="cityscapes-coarse").splits["train"][0].target.any()


def test_voc_with_augmented_masks(tmp_path):
    root = photos(tmp_path / "VOCdevkit/VOC2012", *(f"JPEGImages/{name}.jpg" for name in "abcd"))
    for name in ("Class/a", "Class/b", "ClassAug/a", "ClassAug/b", "ClassAug/c"):
        save(root / f"Segmentation{name}.png", mask(0, 15, 255))
    (lists := root / "ImageSets/Segmentation").mkdir(parents=True)
    for name, text in {"train": "a\n", "val": "b\r\n", "trainval": "a\nb\n"}.items():
        (lists / f"{name}.txt").write_text(text)
    expected = {"train": 1, "val": 1, "trainval": 2, "train_aug": 2}
    assert sizes(pm.open(tmp_path)) == expected
    (lists / "train_aug.txt").write_text("".join(f"/JPEGImages/{n}.jpg /SegmentationClassAug/{n}.png\n" for n in "ac"))
    data = pm.open(tmp_path)
    assert (len(data), sizes(data), data.classes[15], len(data.classes)) == (3, expected, "person", 21)


def test_ade20k(tmp_path):
    root = photos(tmp_path / "ADEChallengeData2016", "images/training/a.jpg")
    save(root / "annotations/training/a.png", mask(0, 1, 150))
    (root / "objectInfo150.txt").write_text("Idx\tName\n" + "".join(f"{i}\t.1\t2\t3\tx, y{i}\n" for i in range(1, 151)))
    data = pm.open(tmp_path)
    assert (data[0].target[0, :3].tolist(), data.classes[149]) == ([255, 0, 149], "x, y150")


@pytest.mark.parametrize("with_lists", [True, False])
def test_camvid(tmp_path, with_lists):
    for split in ("train", "test"):
        photos(tmp_path, f"{split}/a.png")
        save(tmp_path / f"{split}annot/a.png", mask(3, 11))
        if with_lists:
            (tmp_path / f"{split}.txt").write_text(f"/SegNet/CamVid/{split}/a.png /SegNet/CamVid/{split}annot/a.png\n")
    data = pm.open(tmp_path)
    assert paired(data, tmp_path) == {"train/a.png": "trainannot/a.png", "test/a.png": "testannot/a.png"}
    assert (len(data.classes), data.classes[3], data[0].target[0, :2].tolist()) == (11, "road", [3, 255])
