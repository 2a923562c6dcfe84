"""What a few frames of an unseen hospital buy: Dice on its other frames, before and after.

python benchmarks/fine_tuning.py START [--frames 50] [--draws 3] [--out DIR]

START is shipped weights or a run folder, and must not have trained on BKAI-IGH NeoPolyp.
POLYPLAB_DATA needs `extra/NeoPolyp-train`, from which the frames are drawn, and `NeoPolyp-val`.
"""

import argparse
import random
import shutil
from pathlib import Path

from polyplab import Study, results
from polyplab.data.benchmarks import data_root
from polyplab.data.pairs import Sample, find_pairs
from polyplab.files import find_run
from polyplab.training.runs import Run


def copy(samples: list[Sample], folder: Path) -> None:
    for sample in samples:
        for role, path in (("images", sample.image), ("masks", sample.mask)):
            (folder / role).mkdir(parents=True, exist_ok=True)
            shutil.copyfile(path, folder / role / path.name)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("start")
    parser.add_argument("--frames", type=int, default=50)
    parser.add_argument("--draws", type=int, default=3)
    parser.add_argument("--out", type=Path, default=Path("outputs/fine-tuning"))
    options = parser.parse_args()

    network = Run.open(find_run(options.start)).recipe.model
    pool, evaluations = find_pairs(data_root() / "extra/NeoPolyp-train"), []
    for draw in range(options.draws):
        data = options.out / f"{options.frames}-frames-{draw}" / "NeoPolyp"
        copy(random.Random(draw).sample(pool, options.frames), data / "train")
        copy(find_pairs(data_root() / "NeoPolyp-val"), data / "test")
        study = Study("quick", data, options.out / "study", [network])
        run = study.train(network, {"start": options.start, "seed": draw})
        evaluations.append(study.evaluate(run, before=draw == 0))
    scores = results.Evaluation.concat(evaluations).scores
    names = {"before*": "before", f"{network}*": "after"}
    print(results.summary_table(scores, "dice,mdice", names=names, compare="before"))
    print(results.compare(results.combine_runs(scores, names), "after", "before", "dice"))


if __name__ == "__main__":
    main()
