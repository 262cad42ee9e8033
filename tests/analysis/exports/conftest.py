from dataclasses import replace
from types import SimpleNamespace

import msgspec
import numpy as np
import pytest
from array_files import envi, tma, write_sheet
from class_support import ARRAY_AXIS
from click.testing import CliRunner
from support import mosaic_files, simulated_section, write_files

import kayser
from kayser.analysis import analyze
from kayser.analysis.exports import layers
from kayser.cli.main import commands


@pytest.fixture(autouse=True)
def small_blocks(monkeypatch):
    """So that even a small image is written in many parts."""
    monkeypatch.setattr(layers, "BLOCK_BYTES", 6000)


@pytest.fixture(scope="session")
def slide(tmp_path_factory):
    """16 × 24 pixels of 5 × 4 µm in six tiles, of which one is missing, with its results."""
    folder, cube = tmp_path_factory.mktemp("slide"), simulated_section(16, 24)[0][..., ::5].copy()
    files = mosaic_files(cube, 8, axis=ARRAY_AXIS)
    del files["Scan_0002_0000.dmd"]
    cube[:8, 16:] = np.nan
    image = kayser.open(write_files(folder / "in", files))
    image = replace(image, region=msgspec.structs.replace(image.region, pixel_size_um=(5.0, 4.0)))
    settings = {"maps": ["amide-i"], "method": "fcm"}
    result = analyze(image, recipe="dewax", clusters=3, settings=settings)
    result.save(folder / "results")

    def export(output, **options):
        return kayser.export(image, output, results=folder / "results", **options)

    return SimpleNamespace(
        cube=cube,
        axis=ARRAY_AXIS,
        image=image,
        result=result,
        results=folder / "results",
        export=export,
    )


@pytest.fixture(scope="session")
def array(tmp_path_factory):
    """Results of an array whose file, folder, recipe and sheet all name people."""
    folder = tmp_path_factory.mktemp("Okafor")
    write_files(folder, envi(tma(), "Lindqvist"))
    sheet = write_sheet(folder / "sheet.csv")
    header, *lines = sheet.read_text().splitlines()
    lines = [f"{line},," if "empty" in line else f"{line},Tanaka's,{{Müller}}" for line in lines]
    sheet.write_text("\n".join([f"{header},label,Surgeon", *lines]), "utf-8")
    recipe = 'name = "Novak"\ndescription = "Novak"\nsteps = [{step = "tissue"}]'
    (folder / "Novak.toml").write_text(recipe)
    line = "analyze {0}/Lindqvist.hdr --out {0}/out --sheet {0}/sheet.csv --recipe {0}/Novak.toml"
    line += " --clusters 2 --a1 top-left --rows-run across --instrument Haddad"
    words = [word.format(folder) for word in line.split()]
    assert CliRunner().invoke(commands, words, catch_exceptions=False).exit_code == 0
    return folder / "out"
