// Spectra as a table: a row for each wavenumber, and columns for each curve.

// Every heading starts with a word of ours, so that a spreadsheet takes no name for a formula.
export function spectraCsv({ wavenumber, corrected_wavenumber: corrected, provisional }, curves) {
  const kinds = [
    ["raw", "absorbance", wavenumber],
    ["raw_spread", "absorbance SD", wavenumber],
    ["corrected", provisional ? "provisionally corrected" : "corrected", corrected],
    ["corrected_spread", provisional ? "provisionally corrected SD" : "corrected SD", corrected],
  ];
  const columns = kinds.flatMap(([key, title, axis]) =>
    curves
      .filter((curve) => curve[key]?.length)
      .map((curve) => ({ heading: `${title}: ${curve.name}`, values: new Map(axis.map((band, i) => [band, curve[key][i]])) })),
  );
  const bands = [...new Set(columns.flatMap(({ values }) => [...values.keys()]))].sort((a, b) => a - b);
  const cell = (value) => (value == null ? "" : Number(value.toPrecision(8)));
  const rows = [
    ["wavenumber (cm-1)", ...columns.map(({ heading }) => `"${heading.replaceAll('"', '""')}"`)],
    ...bands.map((band) => [band, ...columns.map(({ values }) => values.get(band))].map(cell)),
  ];
  // Excel needs the mark to read UTF-8.
  return new Blob(["\ufeff", rows.map((row) => `${row.join(",")}\r\n`).join("")], { type: "text/csv" });
}
