"""ENVI: a text header beside plain numbers."""

from pathlib import Path

from kayser.analysis.exports.layers import common_dtype, row_spans
from kayser.analysis.exports.part import Part
from kayser.files.vendors.envi import DATA_TYPES


def envi_files(output: Path) -> list[Path]:
    if output.suffix.lower() == ".hdr":
        return [output.with_suffix(".img"), output]
    return [output, output.with_suffix(".hdr")]


def write_envi(part: Part, output: Path) -> None:
    data_path, header_path = envi_files(output)
    rows, columns = part.window.shape
    with data_path.open("xb") as file:
        if part.cube:
            part.cube.write(file)
            quantity = "Corrected spectrum" if part.cube.program else "Absorbance"
            bands, type_name, interleave = part.cube.wavenumber.size, "f4", "bip"
            own = {
                "z plot titles": f"{{Wavenumber (cm-1), {quantity}}}",
                "wavelength units": "Wavenumber",
                "wavelength": "{\n " + ",\n ".join(map(repr, part.cube.wavenumber.tolist())) + "}",
            }
        else:
            dtype = common_dtype(part.layers)
            for layer in part.layers:
                for span in row_spans(rows, 4 * columns):
                    file.write(layer.read(span, slice(None)).astype(dtype).data)
            bands, type_name, interleave = len(part.layers), dtype.str[1:], "bsq"
            own = {"band names": "{" + ", ".join(layer.name for layer in part.layers) + "}"}
    fields = {
        # Readers decode a header in the computer's own encoding, so it is all ASCII.
        "description": f"{{{part.title.encode('ascii', 'replace').decode()}}}",
        "samples": columns,
        "lines": rows,
        "bands": bands,
        "header offset": 0,
        "file type": "ENVI Standard",
        "data type": next(code for code, name in DATA_TYPES.items() if name == type_name),
        "interleave": interleave,
        "byte order": 0,
        "x start": part.window.left + 1,
        "y start": part.window.top + 1,
    }
    if part.pixel_size_um:
        y_m, x_m = (size * 1e-6 for size in part.pixel_size_um)
        fields["pixel size"] = f"{{{x_m:.9g}, {y_m:.9g}, units=Meters}}"
    lines = [f"{key} = {value}" for key, value in (fields | own | part.provenance_lines()).items()]
    header_path.write_bytes("\n".join(["ENVI", *lines, ""]).encode())
