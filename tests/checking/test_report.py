import json
import shutil
from html.parser import HTMLParser

import numpy as np
from smooth_pictures import class_folders, picture, save

import pixmill as pm


class Page(HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.tags, self.text = [], ""
        self.feed(text)

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, text):
        self.text += text


def test_the_command_reports_as_text_json_and_a_page(tmp_path, cli):
    root, page = class_folders(tmp_path / "data"), tmp_path / "report.html"
    sound = cli("check", root)
    assert sound.returncode == 0 and "0 errors and 0 warnings in 12 items" in sound.stdout
    assert "group leakage" in sound.stdout

    shutil.copy(root / "train/cat/0.jpg", root / "val/cat/copy.jpg")
    leaky = cli("check", root, "--json", "--html", page)
    (finding,) = json.loads(leaky.stdout)["findings"]
    assert leaky.returncode == 1
    assert finding["files"] == [str(root / "train/cat/0.jpg"), str(root / "val/cat/copy.jpg")]
    assert "val/cat/copy.jpg" in Page(page.read_text()).text

    page.write_text("mine")
    assert "--force" in cli("check", root, "--html", page).stderr
    assert page.read_text() == "mine"


def test_a_page_never_replaces_the_data(tmp_path):
    victim = class_folders(tmp_path) / "train/cat/0.jpg"
    before = victim.read_bytes()
    with np.testing.assert_raises(FileExistsError):
        pm.check(tmp_path).save_html(victim, force=True)
    assert victim.read_bytes() == before


def test_names_stay_text_and_the_page_needs_nothing_else(tmp_path):
    label, name = "<script>alert(1)", '"><img src=x onerror=alert(1)>{{7}}\x1b[2J.png'
    for folder in (label, "plain"):
        save(picture(0), tmp_path / folder / name)
    report = pm.check(tmp_path)
    page = Page(report.to_html())
    assert label in page.text and name[:-8] in page.text and "embeds pictures" in page.text
    assert not any(tag == "script" or "onerror" in attributes for tag, attributes in page.tags)
    links = [value for _, attributes in page.tags for key, value in attributes.items() if key in ("src", "href")]
    assert len(links) > 4 and all(link.startswith(("data:", "#")) for link in links)
    assert "\x1b" not in str(report)


def test_thousands_of_findings_give_a_short_summary_and_a_small_page():
    images = np.random.default_rng(0).integers(0, 256, (2000, 8, 8, 3), np.uint8)
    data = pm.Dataset.from_arrays(
        np.concatenate([images, images]), range(4000), splits=["train"] * 2000 + ["val"] * 2000
    )
    report = pm.check(data)
    assert len(report.errors) == 2000
    assert len(str(report).splitlines()) < 30
    assert len(report.to_html()) < 2_000_000
    assert len(json.loads(json.dumps(report.to_dict(), allow_nan=False))["findings"]) == len(report.findings)
