import shutil

import numpy as np
import pytest
from PIL import Image
from viewer.browsing import expect, pixels, redrawn, tab

MARKUP = "<img src=x onerror=document.title=1>"


@pytest.fixture
def streets(tmp_path):
    """Five pairs whose left half is class 0 and right half class 1, or 2 in the last; the top rows are ignored."""
    rng = np.random.default_rng(0)
    for folder in ("images", "masks"):
        (tmp_path / "streets" / folder).mkdir(parents=True)
    for i in range(5):
        mask = np.zeros((40, 60), np.uint8)
        mask[:, 30:], mask[:4] = 1 + (i == 4), 255
        image = rng.integers(0, 60, (40, 60, 3), np.uint8)
        image[:, 30:] += 190
        Image.fromarray(image).save(tmp_path / "streets" / "images" / f"{i}.png")
        Image.fromarray(mask).save(tmp_path / "streets" / "masks" / f"{i}.png")
    return tmp_path / "streets"


def test_paging_and_filters(visit, photos):
    shutil.copy(photos / "train/red/07.png", photos / "test/red/copy.png")
    view = visit(photos).locator("#dataset")
    expect(view.locator(".total")).to_have_text("67 items")
    expect(view.locator(".card")).to_have_count(48)
    names = view.locator(".file").all_inner_texts()
    view.get_by_role("button", name="Next").click()
    expect(view.locator(".card")).to_have_count(19)
    names += view.locator(".file").all_inner_texts()
    assert sorted(names) == sorted(file.relative_to(photos).as_posix() for file in photos.rglob("*.png"))

    view.locator("[name=split]").select_option("test")
    view.locator("[name=class]").select_option(label="blue")
    expect(view.locator(".file")).to_have_text([f"test/blue/0{i}.png" for i in range(3)])
    assert np.array_equal(pixels(view.locator(".picture").first)[..., :3], Image.open(photos / "test/blue/00.png"))

    view.locator("[name=split]").select_option("")
    view.locator("[name=class]").select_option("")
    view.locator("[name=finding]").select_option("duplicate-across-splits")
    expect(view.locator(".card")).to_have_count(2)
    assert set(view.locator(".file").all_inner_texts()) == {"train/red/07.png", "test/red/copy.png"}
    view.locator(".card").first.click()
    assert np.array_equal(pixels(view.locator("dialog .picture"))[..., :3], Image.open(photos / "test/red/copy.png"))


def test_masks_are_drawn_in_the_legends_colours(visit, streets):
    view = visit(streets, classes=["sky", "road", "car"]).locator("#dataset")
    expect(view.locator(".legend li")).to_have_text(["sky", "road", "car"])
    view.locator("[name=class]").select_option(label="car")
    expect(view.locator(".file")).to_have_text(["images/4.png"])
    overlay = pixels(view.locator(".overlay"))
    assert not overlay[:4, :, 3].any()
    for swatch, half in [(0, overlay[4:, :30]), (2, overlay[4:, 30:])]:
        ((*colour, alpha),) = np.unique(half.reshape(-1, 4), axis=0).tolist()
        assert alpha == 255
        expect(view.locator(".legend .swatch").nth(swatch)).to_have_css("background-color", f"rgb{tuple(colour)}")
    view.locator("[name=opacity]").fill("0.2")
    expect(view.locator(".overlay")).to_have_css("opacity", "0.2")


def test_bad_files_show_their_errors_and_names_stay_text(visit, photos):
    (photos / "test/blue/00.png").write_bytes(b"not a picture")
    (photos / "test/blue/01.png").rename(photos / f"test/blue/{MARKUP}.png")
    (photos / "test/blue/02.png").rename(photos / "test/blue/caf\udce9.png")  # Latin-1 bytes
    for split in ("train", "test"):
        (photos / split / "red").rename(photos / split / "<b>red")
    page = visit(photos)
    view = page.locator("#dataset")
    view.locator("[name=split]").select_option("test")
    expect(view.locator(".card")).to_have_count(6)
    expect(view.locator(".card .error")).to_contain_text("00.png is damaged")
    expect(view.locator(".picture:visible")).to_have_count(5)
    expect(view.locator(".file", has_text=MARKUP)).to_have_count(1)
    expect(view.locator(".legend li", has_text="<b>red")).to_have_count(1)
    view.locator("[name=finding]").select_option("unreadable")
    expect(view.locator(".file")).to_have_text(["test/blue/00.png"])
    batches = tab(page, "Batches")
    batches.locator("[name=split]").select_option("test")
    expect(batches.locator(".card")).to_have_count(5)
    expect(batches.locator(".facts")).to_contain_text("Bad files skipped1")
    assert page.title() == "photos · pixmill"


def test_a_large_dataset_is_shown_without_reading_it(visit, photos, monkeypatch):
    from pixmill import formats

    read, read_raster = [], formats.read_raster
    monkeypatch.setattr(formats, "read_raster", lambda path, *a, **k: read.append(path) or read_raster(path, *a, **k))
    for i in range(6000):
        (photos / f"train/red/more-{i}.png").hardlink_to(photos / "train/red/00.png")
    view = visit(photos).locator("#dataset")
    expect(view.locator(".total")).to_have_text("6,066 items")
    expect(view.locator(".picture:visible")).to_have_count(48)
    expect(view.get_by_role("button", name="Check every file")).to_be_visible()
    assert len(read) < 100


def test_batches_keep_masks_on_their_pictures_and_can_be_drawn_again(visit, streets):
    view = tab(visit(streets), "Batches")
    first = view.locator(".card").first
    before = pixels(first.locator(".picture"))
    after = redrawn(first.locator(".picture"), view.get_by_role("button", name="Draw again").click)
    assert not np.array_equal(before, after)
    expect(view.locator(".facts")).to_contain_text("float32")
    for card in view.locator(".card").all()[:4]:
        picture, overlay = pixels(card.locator(".picture")), pixels(card.locator(".overlay"))
        labelled, dark = overlay[..., 3] == 255, (overlay[..., :3] == (0x4E, 0x79, 0xA7)).all(axis=-1)
        assert np.mean((picture[..., 0] < 125)[labelled] == dark[labelled]) > 0.97


def test_masks_whose_classes_are_unclear_are_still_shown(visit, streets):
    for file in (streets / "masks").iterdir():
        Image.fromarray(np.repeat(np.uint8([0, 128, 255]), 800).reshape(40, 60)).save(file)
    page = visit(streets)
    expect(page.get_by_role("alert")).to_contain_text("classes=")
    assert len(np.unique(pixels(page.locator("#dataset .overlay").first).reshape(-1, 4), axis=0)) == 3
