"""Commands that make and test classifiers."""

import functools
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from kayser.cli.options import PATH, choice, json_option, origin_options, set_option
from kayser.cli.output import print_json, print_validation, progress_bar

if TYPE_CHECKING:
    from kayser.analysis.training.data.labelled import LabelledData

_METHOD = choice("auto", "lda", "svm", "forest", "plsda", "pls", "cnn", "cnn1d", "cnn-spatial")
_HELD_OUT = choice("patient", "slide", "day", "image", "core", "random")

_model_option = click.option(
    "--out", type=PATH, required=True, metavar="FILE", help="The model, such as colon.kayser."
)
_seed_option = click.option(
    "--seed", type=click.IntRange(0, 2**31 - 1), metavar="N", help="Of sampling and splits."
)


def _data_options(command: Callable[..., None]) -> Callable[..., None]:
    """Add the options that say how DATA is labelled, and hand the command its `data`."""

    @click.option("--label", metavar="COLUMN", help="The classes.  [default: label, class, …]")
    @click.option(
        "--group",
        metavar="COLUMN",
        help="The patients; none if there are none.  [default: patient, sample, …]",
    )
    @click.option(
        "--annotations",
        type=PATH,
        metavar="FILE",
        help="For images: QuPath's GeoJSON, a label image, or results whose clusters are named.",
    )
    @click.option(
        "--names", metavar="TEXT", help='Classes of values or clusters: "0=stroma; 3=tumour".'
    )
    @origin_options
    @functools.wraps(command)
    def with_data(
        data: tuple[Path, ...],
        label: str | None,
        group: str | None,
        annotations: Path | None,
        names: str | None,
        instrument: str | None,
        mode: str | None,
        **rest: Any,
    ) -> None:
        from kayser.analysis.training.data.annotations import parse_names
        from kayser.analysis.training.data.labelled import made_on
        from kayser.analysis.training.data.reading import read_labelled

        def read() -> "LabelledData":
            named, patients = parse_names(names or ""), "" if group == "none" else group
            found = read_labelled(
                data, label=label, group=patients, annotations=annotations, names=named
            )
            return made_on(found, instrument or "", mode or "")

        command(data=read() if data else None, **rest)

    return with_data


@click.command()
@click.argument("data", metavar="DATA...", nargs=-1, required=True, type=PATH)
@click.option("--method", type=_METHOD, help="[default: the recipe's, or auto]")
@_model_option
@click.option("--recipe", metavar="NAME|FILE", help="[default: one that suits method and data]")
@set_option
@click.option("--wax", type=PATH, metavar="FILE", help="An image of wax alone, for EMSC.")
@click.option(
    "--bands",
    type=click.IntRange(1),
    metavar="N",
    help="Select so many laser lines, and use no more.",
)
@click.option("--hold-out", type=_HELD_OUT, help="What each fold keeps apart.  [default: patient]")
@click.option("--folds", type=click.IntRange(2, 100), metavar="N", help="[default: 5]")
@click.option("--positive", metavar="CLASS", help="Of two classes, the one that scores high.")
@_seed_option
@json_option
@_data_options
def train(
    data: "LabelledData",
    method: str | None,
    out: Path,
    settings: dict[str, object],
    wax: Path | None,
    bands: int | None,
    folds: int | None,
    seed: int | None,
    as_json: bool,
    **asked: Any,
) -> None:
    """Train a classifier, and validate it on patients that it has not seen.

    DATA is a table of spectra, a cohort sheet, or images and runs: taught in `kayser view`, or
    with --annotations. The report goes beside the model, as HTML and JSON.
    """
    from kayser.analysis.training import trainer
    from kayser.analysis.training.outputs import make_room_for_model, make_room_for_report

    given = {
        "training.folds": folds,
        "training.seed": seed,
        "emsc.wax_file": wax and str(wax.absolute()),
    }
    settings |= {key: value for key, value in given.items() if value is not None}
    make_room_for_model(out)
    make_room_for_report(page := out.with_name(f"{out.stem}-report.html"))
    with progress_bar("Training") as progress:
        trained = trainer.train(
            data, method, settings=settings, bands=bands or 0, progress=progress, **asked
        )
    trained.classifier.save(out)
    trained.save_report(page)
    if as_json:
        print_json({**trained.report, "model": out, "report": page})
    else:
        print_validation(trained.report)
        click.echo(f"The model is {out}, and its report {page}.")


@click.command()
@click.argument("model", type=PATH)
@click.argument("data", metavar="DATA...", nargs=-1, required=True, type=PATH)
@click.option(
    "--out", type=PATH, metavar="FILE", help="The report.  [default: a new MODEL-evaluation.html]"
)
@click.option(
    "--samples",
    type=click.IntRange(100, 1_000_000),
    default=100_000,
    metavar="N",
    help="How many spectra to test.  [default: 100000]",
)
@_seed_option
@json_option
@_data_options
def evaluate(
    model: Path,
    data: "LabelledData",
    out: Path | None,
    samples: int,
    seed: int | None,
    as_json: bool,
) -> None:
    """Test a finished classifier on new patients. Nothing is fitted."""
    from kayser.analysis.training import trainer
    from kayser.analysis.training.outputs import make_room_for_report
    from kayser.files.durable import unused_path

    page = out or unused_path(Path(f"{model.stem}-evaluation"), ".html")
    make_room_for_report(page)
    with progress_bar("Evaluating") as progress:
        tested = trainer.evaluate(model, data, samples=samples, seed=seed or 0, progress=progress)
    tested.save_report(page)
    if as_json:
        print_json({**tested.report, "report": page})
    else:
        print_validation(tested.report)
        click.echo(f"The report is {page}.")


@click.command()
@click.argument("network", type=PATH)
@click.argument("manifest", type=PATH)
@click.argument("data", metavar="[DATA...]", nargs=-1, type=PATH)
@_model_option
@json_option
@_data_options
def wrap(
    network: Path, manifest: Path, data: "LabelledData | None", out: Path, as_json: bool
) -> None:
    """Make a model of your own ONNX network and a TOML manifest.

    Given the DATA that it was trained on, the model can also say "unknown".
    """
    from kayser.analysis.training import wrapping
    from kayser.analysis.training.outputs import make_room_for_model

    make_room_for_model(out)
    classifier = wrapping.wrap(network, manifest, data)
    classifier.save(out)
    if as_json:
        print_json({"model": out, **classifier.description})
    else:
        caution = ' Without its training data, it calls no pixel "unknown".' * (data is None)
        click.echo(f"The model is {out}.{caution}")


COMMANDS = (train, evaluate, wrap)
