"""`polyplab predict` and `export`."""

import sys
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from polyplab.errors import PolyplabError
from polyplab.progress import waiting


def predict(
    source: Annotated[Path, Argument(metavar="INPUT", help="An image, a video or a folder.")],
    out: Annotated[Path, Option(help="The folder for masks, maps, overlays and tables.")],
    model: Annotated[
        str, Option(help="Shipped weights, a run folder or an exported .onnx file.")
    ] = "polyplab_fast",
    device: Annotated[str | None, Option(help="Such as cpu or cuda:1; default: the best.")] = None,
    threshold: Annotated[
        float, Option(help="Frames with a lower presence score, from 0 to 1, get no finding.")
    ] = 0.5,
    view: Annotated[
        str, Option(help="The endoscopic view: auto, whole, or LEFT,TOP,WIDTH,HEIGHT in pixels.")
    ] = "auto",
) -> None:
    """Find polyps in frames or videos. For research: this is not a medical device."""
    with waiting("starting"):
        from polyplab import inference
        from polyplab.data.names import abridged

        predictor = inference.Predictor(model, device, threshold, view)
    report = inference.predict(source, out, predictor)
    print(f"{report.with_polyps} of {report.frames} frame(s) have a finding; results are in {out}")
    if report.events:
        print(f"{report.events} event(s) are listed in {out / 'events.csv'}")
    if report.removed:
        print(
            f"removed the results of inputs that have changed or gone: {abridged(report.removed)}"
        )
    if report.frames:
        print(f"to step through them in a notebook: polyplab.inspect({str(out.absolute())!r})")
    if report.ignored:
        names = abridged(path.name for path in report.ignored)
        print(f"ignored (not named as images or videos, or earlier results): {names}")
    for error in report.errors:
        print(f"error: {error}", file=sys.stderr)
    if report.errors:
        raise PolyplabError(f"{len(report.errors)} file(s) failed, and {report.done} did not")


def export(
    target: Annotated[Path, Argument(metavar="FILE.onnx")],
    model: Annotated[str, Option(help="Shipped weights or a run folder.")] = "polyplab_fast",
) -> None:
    """Write a model as ONNX that takes an RGB image of any size."""
    with waiting("exporting"):
        from polyplab.inference.export import export as write

        write(target, model)
    print(f"exported: {target}")
