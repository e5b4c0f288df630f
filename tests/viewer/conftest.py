import asyncio
import queue
import shutil
import threading

import numpy as np
import pytest
from PIL import Image

import pixmill as pm
from pixmill.layouts import survey

QUIET = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--disable-quic",
    "--disable-gpu",
]


@pytest.fixture
def serve():
    """Starts a viewer on a free port of 127.0.0.1, and gives its address."""
    pytest.importorskip("aiohttp")
    from pixmill.viewer import server
    from pixmill.viewer.views import Views

    running = []

    def start(path, model=None, **options):
        views = Views(survey(path, **options), path.name, model and str(model))
        stop, started = asyncio.Event(), queue.Queue()
        main = server.run(views, "127.0.0.1", 0, lambda url: started.put((url, asyncio.get_running_loop())), stop)
        thread = threading.Thread(target=asyncio.run, args=(main,), daemon=True)
        thread.start()
        url, loop = started.get(timeout=60)
        running.append((loop, stop, thread))
        return url

    yield start
    for loop, stop, thread in running:
        loop.call_soon_threadsafe(stop.set)
        thread.join()


@pytest.fixture(scope="module")
def browser():
    playwright = pytest.importorskip("playwright.sync_api", reason="the page tests need Playwright")
    if not (chromium := shutil.which("chromium")):
        pytest.skip("the page tests need a browser, and there is no chromium on PATH")
    playwright.expect.set_options(timeout=60_000)
    with playwright.sync_playwright() as driver:
        browser = driver.chromium.launch(executable_path=chromium, args=QUIET)
        yield browser
        browser.close()


@pytest.fixture
def visit(browser, serve):
    """Opens data in a new tab. The test fails if the page's script does, or if it asks anything of another server."""
    page = browser.new_page(viewport={"width": 1280, "height": 800})
    page.set_default_timeout(60_000)
    faults = []
    page.on("pageerror", lambda error: faults.append(error))

    def open_page(path, **options):
        url = serve(path, **options)
        page.on("request", lambda asked: asked.url.startswith((url, "blob:", "data:")) or faults.append(asked.url))
        page.goto(url)
        return page

    yield open_page
    page.close()
    assert not faults


def write_photos(root):
    """Class folders under splits: noisy red and blue pictures, 30 of each to train on and 3 of each to test."""
    rng = np.random.default_rng(0)
    for split, count in [("train", 30), ("test", 3)]:
        for name, channel in [("red", 0), ("blue", 2)]:
            (folder := root / split / name).mkdir(parents=True)
            for i in range(count):
                pixels = rng.integers(0, 120, (24, 24, 3), np.uint8)
                pixels[..., channel] += 130
                Image.fromarray(pixels).save(folder / f"{i:02}.png")
    return root


@pytest.fixture
def photos(tmp_path):
    return write_photos(tmp_path / "photos")


@pytest.fixture(scope="session")
def run(tmp_path_factory):
    """A small model that tells the red photos from the blue."""
    pytest.importorskip("torch")
    folder = tmp_path_factory.mktemp("model")
    pm.train(write_photos(folder / "photos"), folder / "run", epochs=2)
    return folder / "run"


@pytest.fixture
def scene(tmp_path):
    """A 40 x 60 cube with two fields of different spectra, under five unlabelled rows."""
    labels = np.zeros((40, 60), np.uint8)
    labels[5:, :30], labels[5:, 30:] = 3, 7
    cube = np.random.default_rng(0).integers(0, 200, (40, 60, 8)) + labels[..., None] * np.arange(8) * 20
    np.save(tmp_path / "cube.npy", cube.astype(np.uint16))
    np.save(tmp_path / "labels.npy", labels)
    return tmp_path / "cube.npy", cube, labels
