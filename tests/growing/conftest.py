import tarfile

import pytest


@pytest.fixture(scope="session")
def chest(real_data, tmp_path_factory):
    """The chest CT's folder of DICOM files."""
    folder = tmp_path_factory.mktemp("chest")
    with tarfile.open(real_data / "volumes/lidc_chest_ct/LIDC-IDRI-0001.tar.bz2") as archive:
        archive.extractall(folder, filter="data")
    return next(folder.rglob("*.dcm")).parent
