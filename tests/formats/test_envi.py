import gzip
import os

import numpy as np
import pytest

import pixmill as pm
from pixmill import formats
from pixmill.formats.options import ReadOptions

CODES = {"u1": 1, "i2": 2, "i4": 3, "f4": 4, "f8": 5, "u2": 12, "u4": 13, "i8": 14, "u8": 15}
ORDERS = {"bsq": (2, 0, 1), "bil": (0, 2, 1), "bip": (0, 1, 2)}
CUBE = np.arange(5 * 7 * 6, dtype="<i2").reshape(5, 7, 6)


def header_text(shape, dtype, interleave, offset=0):
    return (
        f"ENVI\nsamples = {shape[1]}\nlines = {shape[0]}\nbands = {shape[2]}\nheader offset = {offset}\n"
        f"data type = {CODES[dtype.str[1:]]}\ninterleave = {interleave}\nbyte order = {int(dtype.str[0] == '>')}\n"
    )


@pytest.fixture
def write(tmp_path):
    def save(cube=CUBE, interleave="bil", extra="", offset=0, names=("a.hdr", "a.img"), pack=bytes):
        header, data = (tmp_path / name for name in names)
        header.write_text(header_text(cube.shape, cube.dtype, interleave, offset) + extra, encoding="utf-8")
        data.write_bytes(pack(b"\xff" * offset + cube.transpose(ORDERS[interleave]).tobytes()))
        return header

    return save


@pytest.mark.parametrize("interleave", ORDERS)
@pytest.mark.parametrize("order", "<>")
@pytest.mark.parametrize("kind", CODES)
def test_every_interleave_type_and_byte_order(write, interleave, order, kind):
    array = pm.read(write(CUBE.astype(order + kind), interleave, offset=13)).array
    assert array.dtype == np.dtype(kind)
    np.testing.assert_array_equal(array, CUBE)


@pytest.mark.parametrize(
    "names",
    [("a.hdr", "a"), ("a.img.hdr", "a.img"), ("A.HDR", "A.DAT"), ("v1.2_x.hdr", "v1.2_x"), ("a.hdr", "a.float")],
)
def test_either_file_of_a_pair_finds_the_other(write, tmp_path, names):
    write(names=names)
    (tmp_path / "a.png").write_bytes(b"a preview")
    for name in names:
        np.testing.assert_array_equal(pm.read(tmp_path / name).array, CUBE)
        assert formats.files(str(tmp_path / name)) == [str(tmp_path / one) for one in names]


def test_values_that_start_like_another_format_are_still_values(write, tmp_path):
    cube = np.frombuffer(b"\xff\xd8\xff\xe0" * 6, np.uint8).reshape(2, 3, 4)
    write(cube, "bip")
    np.testing.assert_array_equal(pm.read(tmp_path / "a.img").array, cube)


@pytest.mark.parametrize(("name", "extra"), [("a.img", "file compression = 1\n"), ("a.img.gz", ""), ("a.gz", "")])
@pytest.mark.parametrize("pack", [gzip.compress, lambda data: gzip.compress(data[:50]) + gzip.compress(data[50:])])
def test_gzipped_data(write, tmp_path, name, extra, pack):
    for path in (write(names=("a.hdr", name), extra=extra, offset=8, pack=pack), tmp_path / name):
        np.testing.assert_array_equal(pm.read(path).array, CUBE)


@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
def test_an_untidy_header_reads_as_a_clean_one(write, newline):
    header = write()
    text = (
        "\ufeffENVI\n; lines = 9\nSAMPLES=7\n  Lines  =  5 ; rows\nbands = 6\nDescription = {from {raw}\nbands = 9}\n"
        "Data Type = 2\nINTERLEAVE = BIL\nwavelength =\n{\n1000, 1100,\n; a note\n1200, 1300, 1400, 1500,\n}\n"
    )
    header.write_bytes(text.replace("\n", newline).encode() + b"operator = Jos\xe9")
    raster = pm.read(header)
    np.testing.assert_array_equal(raster.array, CUBE)
    np.testing.assert_array_equal(raster.wavelengths, range(1000, 1600, 100))


@pytest.mark.parametrize(
    ("unit", "stored"),
    [
        ("Nanometers", lambda nm: nm),
        ("µm", lambda nm: nm / 1e3),
        ("Microns", lambda nm: nm / 1e3),
        ("Unknown", lambda nm: nm / 1e3),
        ("Millimeters", lambda nm: nm / 1e6),
        ("m", lambda nm: nm / 1e9),
        ("Angstroms", lambda nm: nm * 10),
        ("Wavenumber", lambda nm: 1e7 / nm),
        ("GHz", lambda nm: 299792458 / nm),
    ],
)
def test_wavelengths_come_in_nanometres(write, unit, stored):
    nm = np.array([400, 550, 700, 1001, 1650, 2200.0])
    extra = f"wavelength units = {unit}\nwavelength = {{{', '.join(map(str, stored(nm)))}}}\n"
    np.testing.assert_allclose(pm.read(write(extra=extra)).wavelengths, nm)


@pytest.mark.parametrize("unit", ["Index", "Unknown"])
def test_band_numbers_are_not_wavelengths(write, unit):
    assert pm.read(write(extra=f"wavelength units = {unit}\nwavelength = {{1, 2, 3, 4, 5, 6}}")).wavelengths is None


@pytest.mark.parametrize("gone", [-9999, np.nan])
def test_listed_and_empty_bands_are_bad_but_stay_in_the_array(write, gone):
    cube = CUBE.astype("<f4")
    cube[..., 1] = cube[..., 4] = gone
    cube[4, 6, 4] = 1
    raster = pm.read(write(cube, extra="bbl = {1, 1, 1, 0.0, 1, 1}\ndata ignore value = -9.999e3\n"))
    assert raster.nodata == -9999 and raster.good_bands.tolist() == [True, False, True, False, True, True]
    np.testing.assert_array_equal(raster.array, cube)


@pytest.mark.parametrize(
    ("text", "value"),
    [("-3.40282e+38", -3.4028235e38), ("-3.4e38", -3.4e38), ("-1.79e308", -3.4028235e38), ("-0.1", -0.1)],
)
def test_a_rounded_no_data_value_still_matches(write, text, value):
    cube = CUBE.astype("<f4")
    cube[1, 2] = value
    assert pm.read(write(cube, extra=f"data ignore value = {text}")).nodata == float(cube[1, 2, 0])


def test_a_dataset_needs_a_good_band(write):
    with pytest.raises(pm.DataError, match="no band left"):
        formats.read_raster(str(write(extra="bbl = {0, 0, 0, 0, 0, 0}")), ReadOptions())


def test_a_tile_without_data_condemns_no_band(write):
    assert pm.read(write(0 * CUBE, extra="data ignore value = 0\n")).good_bands is None


def test_bands_are_chosen_by_index_or_wavelength(write):
    header, nm = write(extra="bbl = {1, 1, 0, 1, 1, 1}\n"), [400, 500, 600, 700, 800, 900]
    picked = pm.read(header, bands=[4, 2, 0], wavelengths=nm)
    np.testing.assert_array_equal(picked.array, CUBE[..., [4, 2, 0]])
    assert picked.wavelengths.tolist() == [800, 600, 400] and picked.good_bands.tolist() == [True, False, True]
    np.testing.assert_array_equal(pm.read(header, wavelengths=nm, wavelength_range=(500, 700)).array, CUBE[..., 1:4])
    marked = formats.read_raster(str(header), ReadOptions(wavelengths=nm, wavelength_range=(500, 700)))
    assert marked.channels == 6 and np.flatnonzero(marked.good_bands).tolist() == [1, 3]


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"bands": [6]}, "0 to 5"),
        ({"bands": []}, "0 to 5"),
        ({"wavelength_range": (400, 500)}, "wavelengths="),
        ({"wavelengths": [400, 500]}, "6 bands"),
        ({"wavelengths": range(400, 1000, 100), "wavelength_range": (0.4, 0.9)}, "400 to 900 nm"),
    ],
)
def test_an_impossible_choice_of_bands_is_explained(write, options, words):
    with pytest.raises(pm.DataError, match=words):
        pm.read(write(), **options)


def test_a_classification_file_names_its_classes(write):
    header = write(
        CUBE[..., :1] % 3, extra="class names = {Unclassified,\n winter wheat, maize}\ndata ignore value = 0"
    )
    labels = formats.read_labels(str(header))
    assert labels.class_names == {0: "Unclassified", 1: "winter wheat", 2: "maize"}
    np.testing.assert_array_equal(labels.array, CUBE[..., :1] % 3)


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ("lines = 5", "lines = 6", "cut short"),
        ("data type = 2", "data type = 1", "describes only"),
        ("bands = 6", "bands = 5", "describes only"),
        ("samples = 7\n", "", "has no 'samples'"),
        ("lines = 5", "lines = -5", "whole number"),
        ("lines = 5", "lines = 1e30", "cut short"),
        ("bands = 6", "bands = 1000000", "limit"),
        ("data type = 2", "data type = 6", "complex"),
        ("interleave = bil\n", "", "interleave"),
        ("ENVI\n", "ENVI\nbbl = {1, 0}\n", "2 values for 'bbl'"),
        ("ENVI\n", "ENVI\nbbl = {1, 0\n", "braces"),
    ],
)
def test_a_header_that_does_not_fit_is_explained(write, old, new, words):
    header = write()
    header.write_text(header.read_text().replace(old, new))
    with pytest.raises(pm.DataError, match=words):
        pm.read(header)


def test_a_trailer_is_harmless(write):
    np.testing.assert_array_equal(pm.read(write(pack=lambda data: data + bytes(128))).array, CUBE)


@pytest.mark.parametrize(("gone", "given"), [("a.img", "a.hdr"), ("a.hdr", "a.img")])
def test_half_a_pair_names_what_is_missing(write, tmp_path, gone, given):
    write()
    (tmp_path / gone).unlink()
    with pytest.raises(pm.DataError, match="beside") as caught:
        pm.read(tmp_path / given)
    assert caught.value.code == "missing-file"


def test_a_cube_larger_than_memory_stays_mapped(tmp_path):
    shape, dtype = (10_000, 5_000, 200), np.dtype(">i2")
    (tmp_path / "a.hdr").write_text(header_text(shape, dtype, "bip") + "data ignore value = -1\n")
    with open(tmp_path / "a.img", "wb") as file:
        file.truncate(np.prod(shape) * 2)
        file.seek((9_000 * 5_000 + 17) * 200 * 2)
        file.write(np.arange(200, dtype=dtype).tobytes())
    raster = formats.read_raster(str(tmp_path / "a.hdr"), ReadOptions(bands=[3, 150]))
    assert raster.mapped and raster.stored.shape == shape and not raster.stored.flags.writeable
    np.testing.assert_array_equal(raster.stored[9_000, 17], range(200))
    assert pm.read(tmp_path / "a.hdr", bands=range(5, 50)).mapped


@pytest.mark.skipif(not os.path.isdir("/proc/self/fd"), reason="needs /proc")
def test_small_cubes_hold_no_file_open(write):
    header = write()
    before = len(os.listdir("/proc/self/fd"))
    rasters = [pm.read(header) for _ in range(50)]
    assert len(os.listdir("/proc/self/fd")) <= before and not rasters[0].mapped


def test_fuzzed_headers_give_a_raster_or_a_data_error(write):
    header = write(extra="wavelength = {4, 5, 6, 7, 8, 9}\nbbl = {1,1,1,1,0,1}\ndata ignore value = 3\n")
    clean, rng, read = header.read_bytes(), np.random.default_rng(0), 0
    pieces = [b"", b"{", b"}", b"=", b"\n", b";", b",", b"-", b"0", b"9" * 30, b"nan", b"inf", b"1e999", b"\xff", b"\0"]
    for _ in range(1500):
        text = bytearray(clean)
        for at in rng.integers(len(clean), size=rng.integers(1, 4)):
            text[at : at + rng.integers(3)] = pieces[rng.integers(len(pieces))]
        header.write_bytes(text)
        try:
            raster = pm.read(header)
        except pm.DataError as error:
            assert error.__cause__ is None, "the parser itself should explain a bad header"
        else:
            read += 1
            assert raster.array.nbytes <= CUBE.nbytes
    assert 0 < read < 1500
