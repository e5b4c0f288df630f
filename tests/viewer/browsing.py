"""Using the page as a person would."""

import io

import numpy as np
import pytest
from PIL import Image

expect = pytest.importorskip("playwright.sync_api", reason="the page tests need Playwright").expect

_READ = """async (image) => {
  await image.decode();
  const canvas = new OffscreenCanvas(image.naturalWidth, image.naturalHeight);
  canvas.getContext("2d").drawImage(image, 0, 0);
  return [...new Uint8Array(await (await canvas.convertToBlob()).arrayBuffer())];
}"""


def pixels(image):
    """What an <img> holds, as RGBA."""
    expect(image).to_be_visible()
    return np.asarray(Image.open(io.BytesIO(bytes(image.evaluate(_READ)))).convert("RGBA"))


def click(area, across, down, **options):
    """Click at shares of an element's width and height."""
    box = area.bounding_box()
    area.click(position={"x": across * box["width"], "y": down * box["height"]}, **options)


def redrawn(image, action):
    """The pixels of an <img> once `action` has changed them."""
    expect(image).to_be_visible()
    before = image.get_attribute("src")
    action()
    expect(image).not_to_have_attribute("src", before)
    return pixels(image)


def tab(page, name):
    page.get_by_role("tab", name=name).click()
    return page.locator(f"#{name.lower()}")
