"""Modalities in separate files, as nnU-Net and BraTS keep them."""

import pickle

import numpy as np
import pytest
import SimpleITK as sitk
from layouts.trees import mask, photos, save

import pixmill as pm
from pixmill.layouts import survey

NNUNET = ("imagesTr/lung_{case:03}_{ending}.nii.gz", "labelsTr/lung_{case:03}.nii.gz")
BRATS = ("Brats_{case:03}/Brats_{case:03}_{ending}.nii", "Brats_{case:03}/Brats_{case:03}_seg.nii")
BRATS_2023 = ("GLI-{case:05}-000/GLI-{case:05}-000-{ending}.nii.gz", "GLI-{case:05}-000/GLI-{case:05}-000-seg.nii.gz")
TWO = ["0000", "0001"]
RAMP = np.arange(120, dtype=np.int16).reshape(4, 5, 6)


def write(path, array, orientation="LPS"):
    path.parent.mkdir(parents=True, exist_ok=True)
    sitk.WriteImage(sitk.DICOMOrient(sitk.GetImageFromArray(array), orientation), path)


def voxels(case, channels):
    return np.stack([RAMP + 1000 * case + 200 * channel for channel in range(channels)], axis=-1)


def cases(root, forms, endings, count=3):
    for case in range(count):
        for channel, ending in enumerate(endings):
            write(root / forms[0].format(case=case, ending=ending), voxels(case, len(endings))[..., channel])
        write(root / forms[1].format(case=case), (case < RAMP % 5).astype(np.uint8))
    return root


@pytest.mark.parametrize("count", [1, 3])
@pytest.mark.parametrize(
    ("forms", "endings"),
    [
        (NNUNET, TWO),
        (NNUNET, ["0000", "0001", "0002", "0003"]),
        (NNUNET, ["ct", "pet"]),
        (BRATS, ["flair", "t1", "t1ce", "t2"]),
        (BRATS_2023, ["t1c", "t1n", "t2f", "t2w"]),
    ],
)
def test_modalities_are_the_channels_of_one_item(tmp_path, forms, endings, count):
    data = pickle.loads(pickle.dumps(pm.open(cases(tmp_path, forms, endings, count))))
    assert len(data) == count
    for case, sample in enumerate(data):
        assert sample.path == tmp_path / forms[0].format(case=case, ending=endings[0])
        assert data.item_name(case) == str(sample.path)
        np.testing.assert_array_equal(sample.image, voxels(case, len(endings)))
        np.testing.assert_array_equal(sample.target, case < RAMP % 5)
    assert pm.check(data).ok


def test_a_channel_is_put_on_the_first_ones_grid_or_refused(tmp_path):
    second = cases(tmp_path, NNUNET, TWO) / "imagesTr/lung_000_0001.nii.gz"
    write(second, voxels(0, 2)[..., 1], "RAI")
    np.testing.assert_array_equal(pm.open(tmp_path)[0].image, voxels(0, 2))
    write(second, RAMP[:3])
    with pytest.raises(pm.DataError, match=r"lung_000_0001.nii.gz has size 3 x 5 x 6.*channels of one image"):
        pm.open(tmp_path)[0]


@pytest.mark.parametrize(("forms", "endings"), [(NNUNET, TWO), (BRATS, ["flair", "t1", "t2"]), (BRATS, ["t1", "t2"])])
@pytest.mark.parametrize("lost", [0, 1])
def test_a_missing_channel_is_named(tmp_path, forms, endings, lost):
    (cases(tmp_path, forms, endings) / forms[0].format(case=1, ending=endings[lost])).unlink()
    with pytest.raises(pm.DataError, match=f"each of the channels {', '.join(endings)}.*_001_"):
        pm.open(tmp_path)
    assert len(survey(tmp_path)) == 2


def test_other_endings_are_channels_on_request(tmp_path):
    cases(tmp_path, NNUNET, ["after", "before"])
    with pytest.raises(pm.DataError, match=r'after, before, share one mask.*layout="channels"'):
        pm.open(tmp_path)
    np.testing.assert_array_equal(pm.open(tmp_path, layout="channels")[2].image, voxels(2, 2))


def test_files_without_masks_are_channels_on_request(tmp_path, caplog):
    folder = cases(tmp_path, NNUNET, TWO) / "imagesTr"
    assert len(pm.open(folder)) == 6
    assert 'layout="channels"' in caplog.text
    np.testing.assert_array_equal(
        [s.image for s in pm.open(folder, layout="channels")], [voxels(i, 2) for i in range(3)]
    )


def test_numbered_images_with_masks_of_their_own_stay_apart(tmp_path):
    photos(tmp_path, "images/a_0000.png", "images/a_0001.png")
    save(tmp_path / "masks/a_0000.png", mask(0, 1))
    with pytest.raises(pm.DataError, match=r"without a mask.*a_0001"):
        pm.open(tmp_path)


def test_pictures_are_channels_and_none_is_alpha(tmp_path):
    for case in "ab":
        save(tmp_path / f"imagesTr/{case}_0000.png", mask(ord(case), 7))
        save(tmp_path / f"imagesTr/{case}_0001.png", mask(9))
        save(tmp_path / f"labelsTr/{case}.png", mask(0, 1))
    x, _ = next(iter(pm.Loader(pm.open(tmp_path), batch_size=2, normalize=None, output="numpy")))
    np.testing.assert_array_equal(x, [[mask(ord(case), 7), mask(9)] for case in "ab"])
    assert [band.used for band in pm.check(tmp_path).overview.bands] == [True, True]


@pytest.mark.parametrize("cache", ["auto", "disk"])
def test_a_change_to_any_channel_is_noticed(tmp_path, cache):
    data = pm.open(cases(tmp_path / "data", NNUNET, TWO))
    pm.split(data, {"train": 0.6, "test": 0.4}).save(tmp_path / "splits.json")
    np.testing.assert_array_equal(pm.open(tmp_path / "splits.json")[1].image, voxels(1, 2))
    loader = pm.Loader(data, batch_size=3, normalize=None, output="numpy", cache=cache)
    np.testing.assert_array_equal(next(iter(loader))[0][0], np.moveaxis(voxels(0, 2), -1, 0))
    write(tmp_path / "data/imagesTr/lung_000_0001.nii.gz", -RAMP)
    loader = loader if cache == "auto" else pm.Loader(data, batch_size=3, normalize=None, output="numpy", cache=cache)
    np.testing.assert_array_equal(next(iter(loader))[0][0, 1], -RAMP)
    with pytest.raises(pm.DataError, match=r"lung_000_0000.nii.gz was rewritten"):
        pm.open(tmp_path / "splits.json")


def test_a_table_says_which_of_its_images_it_reads(tmp_path, caplog):
    photos(tmp_path, "a1.png", "a2.png")
    save(tmp_path / "m.png", mask(0, 1))
    (tmp_path / "table.csv").write_text("t1,t2,mask\na1.png,a2.png,m.png\n")
    assert pm.open(tmp_path)[0].path.name == "a1.png"
    assert "files in 't2' are not read" in caplog.text


def test_a_fourth_band_is_not_alpha_whichever_file_of_a_cube_is_named(tmp_path):
    for bands in (3, 4):
        np.zeros((bands, 4, 6), np.uint8).tofile(tmp_path / f"{bands}.img")
        header = f"ENVI\nsamples = 6\nlines = 4\nbands = {bands}\ndata type = 1\ninterleave = bsq\n"
        (tmp_path / f"{bands}.hdr").write_text(header)
    with pytest.raises(pm.DataError, match="has 4 bands"):
        pm.Dataset.from_files([tmp_path / "3.img", tmp_path / "4.img"])[1]
