import json

import pytest
from engine_data import copies, pair_folders, photo_folders, random_image, scene

import pixmill as pm
from pixmill.bench import bench


def test_the_command_reports_rates_stages_and_advice(tmp_path, cli):
    result = json.loads(cli("bench", photo_folders(tmp_path), "--seconds", 0.02, "--size", 16, "--json").stdout)
    assert "Resize(size=(16, 16))" in result["pipeline"]
    assert list(result["stages"]) == ["read an item", "decode an item", "render a sample"]
    assert result["decoded_bytes"] == 12 * 40 * 48 * 3 and "warm rate" in result["advice"][-1]


def test_data_beyond_the_memory_budget_is_pointed_to_the_disk_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("PIXMILL_MEMORY_GB", "0")
    assert 'cache="disk"' in str(bench(pm.open(pair_folders(tmp_path)), seconds=0.02))


@pytest.mark.parametrize(
    ("image", "mask", "sampler"),
    [(*scene(), "Pixels(size=11"), (random_image((9, 9, 9, 1)), random_image((9, 9, 9)) % 2, "Patches(size=(9, 9, 9)")],
)
def test_each_kind_of_data_gets_its_usual_sampler(image, mask, sampler):
    assert sampler in bench(copies(image, mask), seconds=0.02).pipeline
