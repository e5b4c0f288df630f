"""The docs' examples run, their links lead somewhere, and the reference names everything public."""

import re
import subprocess
import sys
from pathlib import Path

import pytest
import typer.main

import pixmill as pm
from pixmill.cli import app

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def examples(page):
    text = page.read_text(encoding="utf-8")
    return "\n".join(re.findall(r"(?<!<!-- no-run -->\n)^```python\n(.*?)^```", text, re.DOTALL | re.MULTILINE))


@pytest.mark.parametrize("page", [page for page in PAGES if examples(page)], ids=lambda page: page.name)
def test_examples_run(page, real_data, tmp_path):
    (tmp_path / "data").symlink_to(real_data)
    result = subprocess.run([sys.executable, "-c", examples(page)], cwd=tmp_path, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr[-3000:]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_files(page):
    links = re.findall(r"\]\((?!https?:|#)([^)#]+)", page.read_text(encoding="utf-8"))
    assert not [link for link in links if not (page.parent / link).exists()]


def test_the_reference_has_every_public_name_and_command():
    text = (ROOT / "docs" / "reference.md").read_text(encoding="utf-8")
    assert not [name for name in pm.__all__ if not re.search(rf"`(pm\.)?{name}\b", text)]
    assert not [name for name in typer.main.get_command(app).commands if f"`pixmill {name}" not in text]
