import numpy as np
import pytest
import SimpleITK as sitk
from viewer.browsing import click, expect, pixels, redrawn

import pixmill as pm

SHAPE = (20, 40, 48)


@pytest.fixture
def scan(tmp_path):
    """Tissue with a lung on each side, stored with x running to the patient's right, so that the page must flip it."""
    voxels = np.random.default_rng(0).normal(40, 20, SHAPE)
    voxels[4:16, 8:30, 4:18] -= 900  # the left lung
    voxels[6:14, 8:22, 30:44] -= 900
    image = sitk.GetImageFromArray(voxels.astype(np.int16))
    image.SetSpacing((0.8, 0.8, 2.5))
    image.SetOrigin((10, -20, 30))
    image.SetDirection((-1, 0, 0, 0, 1, 0, 0, 0, 1))
    sitk.WriteImage(image, tmp_path / "chest.nrrd")
    return tmp_path / "chest.nrrd"


def place_seed(view, x, y):
    click(view.locator(".axial .stage"), 1 - (x + 0.5) / SHAPE[2], (y + 0.5) / SHAPE[1])


def saved(page):
    with page.expect_download() as download:
        page.get_by_role("button", name="Save mask").click()
    assert download.value.suggested_filename == "chest-mask.nii.gz"
    return sitk.ReadImage(download.value.path().rename(f"{download.value.path()}.nii.gz"))


def orange(frame):
    red, _, blue, _ = np.moveaxis(frame.astype(int), -1, 0)
    return (red > 2 * blue) & (red > 60)


def test_seeds_sliders_undo_and_the_saved_mask(visit, scan):
    page = visit(scan)
    view, volume = page.locator("#volume"), pm.read(scan)
    expect(view.locator(".axial .letter")).to_have_text(list("RLAP"))
    expect(view.locator(".sagittal .letter")).to_have_text(list("APSI"))
    lung = np.clip((volume.array[10, :, ::-1, 0] + 1350) / 1500, 0, 1) * 255
    assert np.allclose(pixels(view.locator(".axial .picture"))[..., 0], lung, atol=0.51)
    soft = redrawn(view.locator(".axial .picture"), lambda: view.locator("[name=window]").select_option("soft-tissue"))
    assert np.allclose(soft[..., 0], np.clip((volume.array[10, :, ::-1, 0] + 160) / 400, 0, 1) * 255, atol=0.51)

    place_seed(view, 10, 15)
    expect(view.locator(".seeds li")).to_have_text([f"(10, 15, 10) = {volume.array[10, 15, 10, 0]}"])
    mask = pm.grow(volume, [(10, 15, 10)]).mask
    shown = {"axial": mask[10, :, ::-1], "coronal": mask[::-1, 15, ::-1], "sagittal": mask[::-1, :, 10]}
    for name, expected in shown.items():
        assert np.array_equal(pixels(view.locator(f".{name} img.region"))[..., 3] > 0, expected)

    place_seed(view, 36, 12)
    expect(view.locator(".seeds li")).to_have_count(2)
    view.locator("[name=multiplier]").fill("2")
    view.locator("[name=iterations]").fill("1")
    both = pm.grow(volume, [(10, 15, 10), (10, 12, 36)], multiplier=2, iterations=1)
    expect(view.locator("dl.region")).to_contain_text(f"Voxels{both.voxels:,}")
    image, original = saved(page), sitk.ReadImage(scan)
    assert np.array_equal(sitk.GetArrayFromImage(image), both.mask)
    for geometry in ("GetSpacing", "GetOrigin", "GetDirection"):
        assert np.allclose(getattr(image, geometry)(), getattr(original, geometry)())

    view.get_by_role("button", name="Undo seed").click()
    expect(view.locator(".seeds li")).to_have_count(1)
    assert np.array_equal(sitk.GetArrayFromImage(saved(page)), pm.grow(volume, [(10, 15, 10)], 2, 1).mask)
    view.get_by_role("button", name="Undo seed").click()
    expect(view.get_by_role("button", name="Save mask")).to_be_disabled()
    assert list(scan.parent.iterdir()) == [scan]


def test_the_region_appears_in_3d_and_turns_with_a_drag(visit, scan):
    pytest.importorskip("pyvista")
    page = visit(scan)
    view = page.locator("#volume")
    frame = view.locator(".scene .picture")
    expect(frame.or_(view.locator(".scene .error")).locator("visible=true")).to_be_visible()
    if view.locator(".scene .error", has_text="OpenGL").count():
        pytest.skip("there is no OpenGL to render with")
    assert not orange(pixels(frame)).any()
    front = orange(redrawn(frame, lambda: place_seed(view, 10, 15)))
    assert np.nonzero(front)[1].mean() > front.shape[1] / 2  # seen from the front, the left lung is on the right

    view.locator(".scene .layers").hover(position={"x": 400, "y": 200})
    page.mouse.down()
    box = frame.bounding_box()
    page.mouse.move(box["x"] + 40, box["y"] + 200)
    with page.expect_response(lambda answer: "azimuth=180" in answer.url and f"width={front.shape[1]}" in answer.url):
        page.mouse.up()
    expect(view.locator(".scene h3")).to_have_text("3D")
    behind = orange(pixels(frame))
    assert np.nonzero(behind)[1].mean() < behind.shape[1] / 2


def test_the_slices_work_where_3d_rendering_dies(visit, scan, tmp_path_factory, monkeypatch):
    pytest.importorskip("pyvista")
    (folder := tmp_path_factory.mktemp("no-opengl")).joinpath("pyvista.py").write_text("import os\nos._exit(1)\n")
    monkeypatch.syspath_prepend(folder)
    view = visit(scan).locator("#volume")
    expect(view.locator(".scene .error")).to_contain_text("libosmesa6")
    place_seed(view, 10, 15)
    expect(view.locator("dl.region")).to_contain_text(f"Voxels{pm.grow(pm.read(scan), [(10, 15, 10)]).voxels:,}")


def test_an_item_of_a_dataset_opens_with_its_own_mask(visit, scan):
    image = sitk.ReadImage(scan)
    for name, mask in [("a", image < -2000), ("b", image < -400)]:
        for folder, written in [("images", image), ("labels", mask)]:
            (scan.parent / "set" / folder).mkdir(parents=True, exist_ok=True)
            sitk.WriteImage(written, scan.parent / "set" / folder / f"{name}.nrrd")
    page = visit(scan.parent / "set")
    page.locator(".card", has_text="b.nrrd").click()
    shown = pixels(page.locator("#volume .axial .overlay").first)
    assert np.array_equal(shown[..., 3] > 0, sitk.GetArrayFromImage(image)[10, :, ::-1] < -400)
