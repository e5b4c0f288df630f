"""The package's shape: layers, lazy imports, and outputs that are never half-written."""

import ast
import subprocess
import sys
from pathlib import Path
from unittest.mock import Mock

import pytest

import pixmill as pm
from pixmill.output import atomic

ROOT = Path(pm.__file__).parent
LAYERS = [
    "errors output system jit native",
    "raster formats",
    "lookup labels legend inference columns projection catalog features dataset layouts cache",
    "pictures pages",
    "draws windows transforms render form items store sampling usual",
    "loader",
    "duplicates splitting growing rendering summary export bench",
    "checking",
    "training",
    "cli viewer __main__",
]
LEVEL = {name: level for level, names in enumerate(LAYERS) for name in names.split()}


def imported(path):
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def test_imports_point_down_only():
    upward = []
    for path in set(ROOT.rglob("*.py")) - {ROOT / "__init__.py"}:
        level = LEVEL[path.relative_to(ROOT).parts[0].removesuffix(".py")]
        names = {name.split(".")[1] for name in imported(path) if name.startswith("pixmill.")} - {"__version__"}
        upward += [f"{path.relative_to(ROOT)} imports {name}" for name in names if LEVEL[name] > level]
    assert not upward


def test_every_public_name_exists_and_is_typed():
    typed = {name.split(".")[-1] for name in imported(ROOT / "__init__.py") if name.startswith("pixmill.")}
    assert typed == set(pm.__all__)
    assert all(callable(getattr(pm, name)) for name in pm.__all__)


def test_importing_and_help_load_nothing_heavy():
    script = (
        "import sys, pixmill.cli\n"
        "pixmill.cli.app(['--help'], standalone_mode=False)\n"
        "assert not {'numpy', 'torch', 'numba', 'vtkmodules'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script], check=True, capture_output=True)


NO_EXTRAS = """
import sys
for name in "torch timm sklearn matplotlib pyvista vtkmodules pyopencl aiohttp safetensors tensorly".split():
    sys.modules[name] = None
import numpy as np, pixmill as pm
data = pm.open(sys.argv[1])
assert not [finding for finding in pm.check(data).findings if finding.severity == "error"]
train = pm.split(data, {"train": 0.5, "test": 0.5})["train"]
assert next(iter(pm.Loader(train, output="numpy")))[0].shape == (6, 3, 40, 48)
assert pm.grow(np.ones((4, 5, 6), np.int16), [(1, 1, 1)]).mask.all()
try:
    pm.Loader(train)
except ImportError as error:
    print(error)
"""


def test_the_core_works_without_extras(tmp_path):
    from engine_data import photo_folders

    result = subprocess.run([sys.executable, "-c", NO_EXTRAS, photo_folders(tmp_path)], capture_output=True, text=True)
    assert "pip install" in result.stdout and result.stdout.count("\n") == 1, result.stderr


@pytest.mark.parametrize("inner", ["", "file"], ids=["file", "folder"])
def test_an_output_is_replaced_only_by_force_and_only_whole(tmp_path, monkeypatch, inner):
    target = tmp_path / "out"

    def write(text, force=False, fail=False, inputs=()):
        with atomic(target, force, inputs) as scratch:
            (scratch / inner).parent.mkdir(exist_ok=True)
            (scratch / inner).write_text(text)
            if fail:
                raise KeyboardInterrupt

    write("first")
    with pytest.raises(FileExistsError, match="--force"):
        write("second")
    with pytest.raises(FileExistsError, match="would replace"):
        write("second", force=True, inputs=[target / inner])
    with pytest.raises(KeyboardInterrupt):
        write("second", force=True, fail=True)
    assert (target / inner).read_text() == "first"
    with monkeypatch.context() as patch, pytest.raises(PermissionError):
        patch.setattr(Path, "replace", Mock(side_effect=PermissionError))
        write("second", force=True)
    assert (target / inner).read_text() == "first"
    write("third", force=True)
    assert (target / inner).read_text() == "third" and list(tmp_path.iterdir()) == [target]
