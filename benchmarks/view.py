"""The viewer as a user meets it, in headless Chromium: a click on the chest CT, and opening 100,000 items.

PIXMILL_DATA=... python benchmarks/view.py [ITEMS]
"""

import os
import re
import shutil
import statistics
import subprocess
import sys
import tarfile
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import SimpleITK as sitk
from PIL import Image
from playwright.sync_api import sync_playwright

import pixmill as pm

QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]
SEED = (187, 285, 41)

# The seed is listed once the three slices are decoded, and the frame after that has painted them.
CLICK = """([across, down]) => new Promise((resolve) => {
  const stage = document.querySelector(".axial .stage"), box = stage.getBoundingClientRect();
  const seeds = document.querySelector(".seeds"), start = performance.now();
  const painted = () => requestAnimationFrame(() => setTimeout(() => resolve((performance.now() - start) / 1000)));
  new MutationObserver(() => seeds.children.length && painted()).observe(seeds, { childList: true });
  const [clientX, clientY] = [box.left + across * box.width, box.top + down * box.height];
  stage.dispatchEvent(new PointerEvent("click", { clientX, clientY }));
})"""


@contextmanager
def viewing(browser, path):
    command = [sys.executable, "-m", "pixmill", "view", str(path), "--port", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server, browser.new_page() as page:
        try:
            page.set_default_timeout(300_000)
            page.goto(re.search(r"http://\S+", server.stdout.readline())[0])
            yield page
        finally:
            server.terminate()


def clicks(browser, scratch):
    (archive,) = Path(os.environ["PIXMILL_DATA"], "volumes/lidc_chest_ct").glob("*.tar.bz2")
    with tarfile.open(archive) as packed:
        packed.extractall(scratch / "ct", filter="data")
    folder = next((scratch / "ct").rglob("*.dcm")).parent
    times = []
    with viewing(browser, folder) as page:
        page.locator(".scene img:visible, .scene .error").wait_for()
        for step in range(5):  # each has a new seed, and all but the first meet a 3D frame in progress
            times.append(page.evaluate(CLICK, [(SEED[0] - 2 * step + 0.5) / 512, (SEED[1] + 0.5) / 512]))
            page.get_by_role("button", name="Undo seed").click()
            page.locator(".seeds li").wait_for(state="detached")
    image = sitk.GetImageFromArray(pm.read(folder).array[..., 0])
    start = time.perf_counter()
    sitk.ConfidenceConnected(image, [SEED], numberOfIterations=4, multiplier=2.5, initialNeighborhoodRadius=1)
    peer, median = time.perf_counter() - start, statistics.median(times)
    print(f"Click to slices (target 0.5 s): first {times[0]:.2f} s, median {median:.2f} s, worst {max(times):.2f} s")
    print(f"  {peer / median:.1f}x as fast as SimpleITK's filter alone, which takes {peer:.2f} s")


def opening(browser, scratch, items):
    rng = np.random.default_rng(0)
    for label in range(100):
        (folder := scratch / "photos" / f"class{label}").mkdir(parents=True)
        Image.fromarray(rng.integers(0, 256, (224, 224, 3), np.uint8)).save(folder / "0.jpg")
        for i in range(1, items // 100):
            (folder / f"{i}.jpg").hardlink_to(folder / "0.jpg")
    start = time.perf_counter()
    with viewing(browser, scratch / "photos") as page:
        page.locator(".card .picture:visible").nth(47).wait_for()
        taken, total = time.perf_counter() - start, page.locator(".total").inner_text()
    print(f"Command to a full first page of {total}: {taken:.2f} s")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch, sync_playwright() as driver:
        chromium = driver.chromium.launch(executable_path=shutil.which("chromium"), args=QUIET)
        clicks(chromium, Path(scratch))
        opening(chromium, Path(scratch), int(sys.argv[1]) if sys.argv[1:] else 100_000)
