import re

import numpy as np
from viewer.browsing import click, expect, pixels, redrawn, tab

import pixmill as pm

WAVELENGTHS = [400.0 + 100 * band for band in range(8)]


def heights(line):
    expect(line).to_have_count(1)
    return np.array([float(y) for y in re.findall(r" ([\d.]+)h0", line.get_attribute("d"))])


def test_bands_labels_and_spectra(visit, scene):
    path, cube, labels = scene
    page = visit(path, labels=path.with_name("labels.npy"), wavelengths=WAVELENGTHS)
    view = page.locator("#cube")
    shown = redrawn(
        view.locator(".colour .picture"), lambda: view.locator("[name=red]").select_option(label="1100 nm (7)")
    )
    assert np.corrcoef(shown[..., 0].ravel(), cube[..., 7].ravel())[0, 1] > 0.999
    assert np.array_equal(pixels(view.locator(".map .overlay"))[..., 3] > 0, labels > 0)
    expect(view.locator(".legend small")).to_have_text(["1,050", "1,050"])

    click(view.locator(".colour .stage"), 50.5 / 60, 12.5 / 40)
    expect(view.locator(".place")).to_have_text("Row 12, column 50 · class 7")
    drawn = np.concatenate([heights(view.locator(f".line.{kind}")) for kind in ("pixel", "own", "faint")])
    values = np.concatenate([cube[12, 50], cube[labels == 7].mean(axis=0), cube[labels == 3].mean(axis=0)])
    scale = np.polyfit(values, drawn, 1)
    assert scale[0] < 0
    assert np.allclose(np.polyval(scale, values), drawn, atol=0.1)
    expect(view.locator("svg")).to_contain_text("Wavelength (nm)")

    expect(tab(page, "Batches").locator(".facts")).to_contain_text("(24, 8, 11, 11)")


def test_the_split_map_shows_each_part_and_the_gap(visit, scene):
    path, _, labels = scene
    parts = pm.split(pm.open(path, labels=path.with_name("labels.npy")), {"train": 0.5, "test": 0.5}, patch=5)
    parts.save(path.with_name("splits.json"))
    view = visit(path.with_name("splits.json")).locator("#cube")
    shown = redrawn(view.locator(".map .overlay"), lambda: view.locator("[name=layer]").select_option("split"))
    train, test = (part[0].target != 255 for part in parts.values())
    expect(view.locator(".legend span")).to_have_text(["train", "test", "left out as a gap"])
    colours = [np.unique(shown[where], axis=0) for where in (train, test, (labels > 0) & ~train & ~test, labels == 0)]
    assert [len(found) for found in colours] == [1, 1, 1, 1]
    assert len(np.unique(np.concatenate(colours), axis=0)) == 4


def test_no_data_leaves_a_gap_in_the_spectrum(visit, scene):
    path, cube, _ = scene
    cube = cube.astype(np.float32)
    cube[3, 4, 2] = np.nan
    np.save(path, cube)
    view = visit(path, axes="HWC").locator("#cube")
    expect(view.locator(".colour .picture")).to_be_visible()
    click(view.locator(".colour .stage"), 4.5 / 60, 3.5 / 40)
    assert len(heights(view.locator(".line.pixel"))) == 7
    assert view.locator(".line.pixel").get_attribute("d").count("M") == 2
