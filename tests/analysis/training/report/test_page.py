import base64
import io
from dataclasses import replace
from html.parser import HTMLParser

import numpy as np
import pytest
from outcome_support import bare_table, cohort, outcome_of, pictured, scoring
from PIL import Image, ImageColor

from kayser.analysis.training.data.labelled import Origin
from kayser.analysis.training.report.page import page
from kayser.analysis.training.report.summary import summarise
from kayser.analysis.training.validation.outcome import BandPoint, CorePicture
from kayser.palette import RAMP, REJECTED, REJECTED_COLOUR, UNKNOWN, UNKNOWN_COLOUR


class Page(HTMLParser):
    def __init__(self, outcome):
        super().__init__()
        self.tags, self.text = [], ""
        self.feed(page(outcome, summarise(outcome)))
        self.text = " ".join(self.text.split())

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, data):
        self.text += data

    def having(self, **wanted):
        return [found for _, found in self.tags if wanted.items() <= found.items()]

    def colours(self, alt):
        (image,) = self.having(alt=alt)
        picture = Image.open(io.BytesIO(base64.b64decode(image["src"].partition(",")[2])))
        assert picture.mode == "P"
        return np.array(picture.convert("RGB"), int).reshape(-1, 3)


def test_the_page_stands_alone_and_users_text_stays_text():
    names = [f"""<script>$\\x{{"'&腺 {number}$""" for number in range(10)]
    outcome = replace(
        pictured(scoring(), 2),
        classes=tuple(names[:2]),
        colours=("#112233", "#445566"),
        origins=[Origin(patient=names[2], core=names[3], slide=names[4])] * 40,
        recipe=names[5], notes=[names[6]], marks=[names[7]], choices=[names[8]],
        rejected={names[9]: 1}, lines_cm1=[1080.0, 1656.0],
        band_curve=[BandPoint(2, 0.5, 0.7), BandPoint(200, 40.0, 0.9)],
    )  # fmt: skip
    shown = Page(outcome)

    assert all(name in shown.text for name in names)
    assert "script" not in {tag for tag, _ in shown.tags}
    addresses = [found[key] for _, found in shown.tags for key in ("src", "href") if key in found]
    assert all(address.startswith("data:") for address in addresses)
    assert sum(address.startswith("data:image/svg") for address in addresses) == 10
    (policy,) = shown.having(**{"http-equiv": "Content-Security-Policy"})
    assert policy["content"].startswith("default-src 'none'")
    for words in ("For research use, not diagnosis", "must not be chosen", "is an estimate"):
        assert words in shown.text


def test_warnings_come_before_any_figure():
    outcome = bare_table()
    text, summary = Page(outcome).text, summarise(outcome)
    figure = f"{100 * summary['balanced_accuracy']:.1f} %"
    assert text.index(summary["warnings"][0]) < text.index(figure)
    assert "Each core" not in text


def test_a_core_is_shown_pixel_for_pixel_with_its_size_and_its_wrong_call():
    classes = np.array([[0, 1], [UNKNOWN, REJECTED]], np.int16)
    scores = np.array([[-3, 12], [10, np.nan]], np.float32)
    origins = [Origin(patient="P", core="A"), Origin(patient="Q", core="B")]
    picture = CorePicture(1, classes, scores, (10.0, 20.0))
    outcome = outcome_of([0, 1], [0, 0], [0, 1], origins, pictures=[picture])
    shown = Page(outcome)

    for alt, colours in (
        ("Class map", [*outcome.colours, UNKNOWN_COLOUR, REJECTED_COLOUR]),
        ("Score map", [RAMP[0], RAMP[-1], RAMP[-1], REJECTED_COLOUR]),
    ):
        assert shown.colours(alt).tolist() == [list(ImageColor.getrgb(each)) for each in colours]
    assert "B · patient Q 40 × 20 µm Truth tumourCall normal (wrong)" in shown.text
    assert shown.having(alt="Class map")[0]["style"] == "width: 100.0%; height: 50.0%"
    assert len(shown.having(**{"class": "wrong"})) == 1


def test_a_long_table_is_cut_but_keeps_the_wrong_calls():
    outcome = cohort(patients=1000, cores=1, pixels=1)
    shown = Page(outcome)
    wrong = sum(row["call"] != row["truth"] for row in summarise(outcome)["cores"])
    assert "300 of 1,000 rows" in shown.text
    assert len(shown.having(**{"class": "flagged"})) == 2 * wrong > 0


@pytest.mark.parametrize("scored", [True, False])
def test_a_frozen_scoring_model_on_one_patient_of_one_class(scored):
    outcome = replace(scoring(patients=1), frozen=True, details={}, feature_wavenumber=None)
    if not scored:
        outcome.scores[:] = outcome.components[:] = np.nan
    text = Page(pictured(outcome, 1, pixel_size_um=None)).text
    assert "too few patients for an interval" in text
    assert "40 × 40 pixels" in text
    assert ("its RMSE is" in text) == scored
