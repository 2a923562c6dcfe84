"""One study: a profile, its data and its output folder. Notebooks and commands start here."""

import sys
from collections import Counter
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

import pandas as pd

from polyplab.csv_files import write_csv
from polyplab.data.catalog import TEST_SETS
from polyplab.data.phantoms import write_phantoms
from polyplab.data.predictions import method_folders
from polyplab.data.splits import SYNTHETIC_MARKER, Split, make_split
from polyplab.errors import PolyplabError
from polyplab.files import SHIPPED, find_run, user_path, write_text
from polyplab.hardware import is_leader
from polyplab.results import Evaluation, Sweep, Table, score
from polyplab.results.run_scores import Fold, score_runs
from polyplab.training.experiments import (
    COMPARED,
    EXPERIMENTS,
    Experiment,
    Job,
    Seeds,
    common_experiment,
    get_experiment,
    record,
)
from polyplab.training.fit import Watcher, fit
from polyplab.training.labels import run_label
from polyplab.training.profiles import common_recipe, fine_tuning_recipe, get_recipe
from polyplab.training.recipe import Changes, Recipe, parse_changes, weights_digest
from polyplab.training.runs import WEIGHTS, Run, run_name
from polyplab.workspace import locate

if TYPE_CHECKING:
    from matplotlib.figure import Figure

Network = str | type  # a name, or a user's own class
Location = str | Path
Experiments = Sequence[str | Experiment] | str | Experiment
Name = TypeVar("Name")
Kept = TypeVar("Kept", "Figure", Table, pd.DataFrame)


def _names(given: Sequence[Name] | str) -> list[Name | str]:
    """A list, or one string of names as papermill passes it."""
    return [*(given.replace(",", " ").split() if isinstance(given, str) else given)]


class Study:
    """Trains and scores networks under one profile, reusing whatever has finished.

    `data` defaults to phantoms (generated frames) under `demo`, and else to POLYPLAB_DATA or
    `data/`. `out` defaults to `outputs/<profile>`. `overrides` change every recipe, as in
    `{"epochs": 5}` or "epochs=5".
    """

    def __init__(
        self,
        profile: str = "demo",
        data: Location | None = None,
        out: Location | None = None,
        networks: Sequence[Network] | str = ("efanet", "eunet"),
        overrides: Changes = None,
        device: str | None = None,
    ) -> None:
        self.profile, self.device = profile, device
        given, self.out = locate(profile, data, out)
        self.data = given or write_phantoms(self.out / "phantoms")
        self.networks = _names(networks)
        self.overrides = parse_changes(overrides)
        self._said: set[str] = set()

    def __repr__(self) -> str:
        return f"Study({self.profile}, {'synthetic' if self.synthetic else 'real'} data)"

    @property
    def synthetic(self) -> bool:
        return (self.data / SYNTHETIC_MARKER).is_file()

    @property
    def kind(self) -> str:
        """What sets this study's scores apart from the "published" and "reference" ones."""
        return "synthetic" if self.synthetic else "yours"

    def recipe(self, network: Network, changes: Changes = None, common: bool = False) -> Recipe:
        """The network's own recipe, with the study's overrides and then `changes`.

        `common` gives the recipe that all networks share for comparison. A change of `start` to a
        finished run gives the recipe for fine-tuning it.
        """
        changes = self.overrides | parse_changes(changes)
        if isinstance(changes.get("start"), Run):
            changes["start"] = changes["start"].folder
        recipe = (common_recipe if common else get_recipe)(network, self.profile)
        if isinstance(start := changes.get("start"), str | Path):
            trained = Run.open(find_run(start)).recipe
            if trained.model != recipe.model:
                raise PolyplabError(f"{start} holds {trained.model}; train that to fine-tune it")
            recipe = fine_tuning_recipe(trained)
        return recipe.override(changes)

    def split(self, recipe: Recipe | None = None) -> Split:
        """The frames that a recipe trains and is tested on; by default, the first network's."""
        recipe = recipe or self.recipe(self.networks[0])
        split = make_split(
            recipe.split, self.data, recipe.validation, recipe.split_seed, recipe.folds, recipe.fold
        )
        self._say(split.notes)
        return split

    def train(self, network: Network, changes: Changes = None, watch: Watcher | None = None) -> Run:
        """Train, resume, or return the finished run. `watch` gets the history after each epoch."""
        return self.fit(self.recipe(network, changes), watch)

    def fit(self, recipe: Recipe, watch: Watcher | None = None) -> Run:
        """`train` for a whole recipe. Any number of processes may share one output folder.

        With `folds`, every fold is trained, starting at the recipe's own, whose run is returned.
        Scoring that run then scores all folds, as one method.
        """
        folds = recipe.each_fold()
        runs = [
            fit(fold, self.split(fold), self.out / "runs", self.device, watch)
            for fold in folds[recipe.fold :] + folds[: recipe.fold]
        ]
        return runs[0]

    def jobs(self, experiment: str | Experiment, seeds: Seeds = None) -> list[Job]:
        """The row, seed and recipe of each run of an experiment. Nothing is trained."""
        return get_experiment(experiment).jobs(self.profile, seeds, self.overrides)

    def plan(self, experiments: Experiments, seeds: Seeds = None) -> pd.DataFrame:
        """What `sweep` would train for each experiment. "all" leaves out the common recipe."""
        names = _names([experiments] if isinstance(experiments, Experiment) else experiments)
        if names == ["all"]:
            names = [name for name, experiment in EXPERIMENTS.items() if not experiment.common]
        rows = {}
        for experiment in map(get_experiment, names):
            recipes = [job.recipe for job in self.jobs(experiment, seeds)]
            waiting = sum(not self._is_finished(recipe) for recipe in recipes)
            rows[experiment.name] = (recipes[0].epochs, recipes[0].size, len(recipes), waiting)
        return pd.DataFrame.from_dict(rows, "index", columns=["epochs", "size", "runs", "to train"])

    def sweep(self, experiment: str | Experiment, seeds: Seeds = None, train: bool = True) -> Sweep:
        """Train and score an experiment's runs, or with `train=False` take the finished ones."""
        experiment = get_experiment(experiment)
        planned = self.jobs(experiment, seeds)
        jobs = planned if train else [job for job in planned if self._is_finished(job.recipe)]
        if not jobs:
            raise PolyplabError(f"no run of {experiment.name} has finished in {self.out}")
        scores, records = [], []
        for job in jobs:
            run = self.fit(job.recipe)
            evaluation, _ = self._score(run)
            scores.append(evaluation.scores.assign(row=job.row, seed=job.seed))
            records.append(record(job, run))
        records.sort(key=lambda each: list(experiment.rows).index(each["row"]))
        return Sweep(
            experiment.name, self.kind, experiment.control, pd.concat(scores), records, len(planned)
        )

    def sweep_common(self, networks: Sequence[Network] | str, seeds: Seeds = None) -> Sweep:
        """`sweep` these networks, or "all" that the papers compare, under the common recipe."""
        names = _names(networks)
        return self.sweep(common_experiment(list(COMPARED) if names == ["all"] else names), seeds)

    def finished(self) -> list[Run]:
        """Every finished run in the output folder that was trained on this study's data.

        A cross-validation is listed once, when all its folds have finished.
        """
        found = []
        for weights in sorted((self.out / "runs").glob(f"*/{WEIGHTS}")):
            run = Run.open(weights.parent)
            with suppress(PolyplabError):  # its data or its network may not be at hand
                has_same_data = run.folder == self._folder(run.recipe)
                if has_same_data and run.recipe.fold == 0 and self._is_finished(run.recipe):
                    found.append(run)
        return found

    def shipped(self) -> list[Run]:
        """The shipped model if the study tests on PraNet's test frames, which it has not seen."""
        recipe, split = self.recipe(self.networks[0]), self.split()
        is_benchmark = not split.synthetic and {*split.test, *split.absent} == set(TEST_SETS)
        if is_benchmark and recipe.split == "pranet":
            return [Run.open(find_run("polyplab_fast"))]
        return []

    def label(self, run: Run) -> str:
        """The run's name in tables."""
        if run.folder.parent == SHIPPED:
            return f"{run.folder.name} (shipped)"
        return run_label(run.recipe, self.profile, run.record["data"]["train"])

    def maps(self, run: Run) -> Path:
        """Predict a run's test frames, once, and return the folder of `<data set>/<name>.png`."""
        return self._score(run)[1]

    def evaluate(self, *runs: Run, before: bool = False) -> Evaluation:
        """Per-image scores of these runs on their test sets.

        With `before`, each fine-tuned run is preceded by the weights that it started from.
        """
        parts = []
        for name, run in self._labelled(runs).items():
            if before and isinstance(run.recipe.start, str):
                start = Run.open(find_run(run.recipe.start))
                folds = [(start, split) for _, split in self._folds(run)]
                evaluation, _ = score_runs(folds, self.device, run.folder, "before")
                parts.append(evaluation.relabel(method=f"before {name}"))
            parts.append(self._score(run, name)[0])
        return Evaluation.concat(parts)

    def compare(
        self, runs: Sequence[Run], others: Sequence[Location] | Location = (), subset: bool = False
    ) -> tuple[Evaluation, dict[str, Path]]:
        """The scores and the folders of maps, by method, of runs and of other people's maps.

        `others` are `<method>/<data set>/` trees, or single methods' folders. Whatever could not
        be scored, such as a test set that a method lacks, is printed and kept in `notes`. With
        `subset`, a method may also lack some frames of a test set.
        """
        parts = [self._score(run, name) for name, run in self._labelled(runs).items()]
        test = self.split().test
        places = [others] if isinstance(others, str | Path) else others
        for name, folder in method_folders(map(user_path, places), test).items():
            evaluation = score(folder, test, name, self.kind, subset=subset, every_set=False)
            self._say(evaluation.notes)
            parts.append((evaluation, folder))
        folders = {evaluation.scores["method"].iloc[0]: folder for evaluation, folder in parts}
        return Evaluation.concat(evaluation for evaluation, _ in parts), folders

    def keep(self, name: str, result: Kept) -> Kept:
        """Write a figure (PNG, PDF), a table (Markdown, LaTeX, CSV) or a DataFrame (CSV).

        The result is returned, so that a notebook also shows it.
        """
        if isinstance(result, pd.DataFrame):
            labelled = not isinstance(result.index, pd.RangeIndex)
            frame = result.reset_index() if labelled else result
            write_csv(frame, self.out / "tables" / f"{name}.csv")
        elif isinstance(result, Table):
            write_text(self.out / "tables" / f"{name}.md", result.markdown() + "\n")
            write_text(self.out / "tables" / f"{name}.tex", result.latex())
            write_csv(result.frame, self.out / "tables" / f"{name}.csv", decimals=6)
        else:
            from polyplab.viz.style import save  # a bare training server never draws

            save(result, self.out / "figures" / name)
        return result

    def _say(self, notes: Iterable[str]) -> None:
        """Print each note about the user's files, once."""
        for note in notes:
            if note not in self._said and is_leader():
                print(note, file=sys.stderr)
            self._said.add(note)

    def _folder(self, recipe: Recipe) -> Path:
        return self.out / "runs" / run_name(recipe, self.split(recipe))

    def _is_finished(self, recipe: Recipe) -> bool:
        return all((self._folder(fold) / WEIGHTS).exists() for fold in recipe.each_fold())

    def _folds(self, run: Run) -> list[Fold]:
        """The run with its split, or all the runs of its cross-validation with theirs."""
        if not run.recipe.folds:
            return [(run, self.split(run.recipe))]
        return [(Run.open(self._folder(fold)), self.split(fold)) for fold in run.recipe.each_fold()]

    def _score(self, run: Run, name: str = "") -> tuple[Evaluation, Path]:
        """A run's scores, under this name if one is given, and the folder of its maps."""
        folds = self._folds(run)
        into = folds[0][0].folder
        if into.parent == SHIPPED:  # nothing is written into the package
            into = self.out / "shipped" / f"{into.name}-{weights_digest(into)[:12]}"
        evaluation, maps = score_runs(folds, self.device, into)
        self._say(evaluation.notes)
        return evaluation.relabel(method=name) if name else evaluation, maps

    def _labelled(self, runs: Sequence[Run]) -> dict[str, Run]:
        """Runs that would share a label are told apart by their folders."""
        pairs = [(self.label(run), run) for run in {run.folder: run for run in runs}.values()]
        uses = Counter(name for name, _ in pairs)
        return {
            name if uses[name] == 1 else f"{name} {run.folder.name}": run for name, run in pairs
        }
