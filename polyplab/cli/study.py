"""`polyplab train`, `reproduce` and `notebooks`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from polyplab.files import home
from polyplab.progress import waiting

Profile = Annotated[str, Option(help="demo (phantoms, minutes), quick, long or paper.")]
Data = Annotated[Path | None, Option(help="The data folder; default: POLYPLAB_DATA, or data/.")]
Out = Annotated[Path | None, Option(help="The output folder; default: outputs/<profile>.")]
Changes = Annotated[
    list[str] | None,
    Option("--set", metavar="FIELD=VALUE", help="Change the recipe, as in optimiser.rate=3e-4."),
]


def train(
    recipe: Annotated[str, Argument(help="A network such as efanet, or your module:Class.")],
    profile: Profile = "demo",
    data: Data = None,
    out: Out = None,
    changes: Changes = None,
    device: Annotated[str | None, Option(help="Such as cpu or cuda:1; default: the best.")] = None,
    test: Annotated[bool, Option(help="Score the test sets after training.")] = True,
    folds: Annotated[
        int | None, Option(min=2, help="Cross-validate: one run for each of this many folds.")
    ] = None,
) -> None:
    """Train a network, or resume it, and score it."""
    with waiting("starting"):
        from polyplab.hardware import is_leader
        from polyplab.results import summary_table
        from polyplab.study import Study

        changes = [*(changes or []), *([f"folds={folds}"] if folds else [])]
        study = Study(profile, data, out, [recipe], changes, device)
    run = study.train(recipe)
    if is_leader():
        split = study.split()
        if test and split.test:
            print(summary_table(study.evaluate(run, before=True).scores))
        for name in split.absent if test else ():
            print(f"{name}: not measured")
        print(f"run folder: {run.folder}")


def reproduce(
    profile: Profile = "demo",
    data: Data = None,
    out: Out = None,
    changes: Changes = None,
    networks: Annotated[
        list[str] | None, Option("--network", help="Train this; default: efanet and eunet.")
    ] = None,
    maps: Annotated[
        list[Path] | None,
        Option(exists=True, help="Other methods' maps, as <method>/<dataset>/ folders."),
    ] = None,
    subset: Annotated[bool, Option("--subset", help="Allow --maps to lack frames.")] = False,
) -> None:
    """Run all notebooks, for their tables and figures."""
    with waiting("starting"):
        from polyplab.reproduce import reproduce as run

    others = [str(folder.absolute()) for folder in maps or []]
    options = {"overrides": changes, "networks": networks, "other_maps": others, "subset": subset}
    print(f"notebooks, tables and figures: {run(profile, data, out, **options)}")


def notebooks(folder: Annotated[Path, Argument(help="Where they go.")] = Path("notebooks")) -> None:
    """Copy the notebooks into a folder, for editing."""
    from polyplab.reproduce import copy_notebooks

    copy_notebooks(folder)
    print(f"notebooks: {folder}")
    if folder.resolve() != (home() / "notebooks").resolve():
        print("`polyplab reproduce` runs your copies only if they lie in ./notebooks")
