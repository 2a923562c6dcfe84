"""Drawing test, validation and cross-validation frames from a list of samples.

Every draw orders items by a hash of the seed and their id, so it depends on neither the machine
nor a library's random generator. Each returns the rest of the samples, and then those drawn.
"""

import hashlib
from collections import Counter
from collections.abc import Iterable

from polyplab.data.names import VIDEO_MARK, abridged
from polyplab.data.pairs import Sample, by_dataset
from polyplab.errors import PolyplabError

Samples = list[Sample]


def group_name(video: str) -> str:
    """A sample's `video` as the user would write it."""
    return video.partition("/")[2].removesuffix(VIDEO_MARK)


def _shuffled(ids: Iterable[str], salt: str) -> list[str]:
    """Only the part of an id after its data set counts, so renaming a folder changes nothing."""

    def digest(item: str) -> bytes:
        return hashlib.sha256(f"{salt}/{item.partition('/')[2]}".encode(errors="replace")).digest()

    return sorted(ids, key=lambda item: (digest(item), item))


def draw_frames(samples: Samples, count: int, seed: int) -> tuple[Samples, Samples]:
    """Draw `count` frames with no regard for their videos."""
    ids = [f"{sample.video}/{sample.name}" for sample in samples]
    drawn = set(_shuffled(ids, f"frames/{seed}")[:count])
    return (
        [sample for sample, item in zip(samples, ids, strict=True) if item not in drawn],
        [sample for sample, item in zip(samples, ids, strict=True) if item in drawn],
    )


def draw_videos(samples: Samples, count: float, salt: str) -> tuple[Samples, Samples]:
    """Draw whole videos with about `count` frames: at least one, but never all."""
    sizes = Counter(sample.video for sample in samples)
    order = _shuffled(sizes, salt)
    drawn: set[str] = set()
    total = 0
    for video in order:
        if total + sizes[video] / 2 <= count and len(drawn) < len(order) - 1:
            drawn.add(video)
            total += sizes[video]
    if not drawn and len(order) > 1:
        drawn = {min(order, key=sizes.__getitem__)}
    return [s for s in samples if s.video not in drawn], [s for s in samples if s.video in drawn]


def set_aside(
    samples: Samples, share: float, seed: int, part: str = "val"
) -> tuple[Samples, Samples]:
    """Draw about `share` of each data set in whole videos."""
    drawn = []
    for dataset in by_dataset(samples).values():
        drawn += draw_videos(dataset, share * len(dataset), f"{part}/{seed}")[1]
    if not drawn:
        raise PolyplabError(
            f"{samples[0].image.parent}: a single video or frame leaves nothing to set aside "
            f"as the {part} part; add another, or sort the frames into train/, val/ and test/"
        )
    videos = {sample.video for sample in drawn}
    return [sample for sample in samples if sample.video not in videos], drawn


def draw_fold(samples: Samples, folds: int, fold: int, seed: int) -> tuple[Samples, Samples]:
    """Draw one fold. Each video, the longest first, joins the fold with fewest frames."""
    sizes = Counter(sample.video for sample in samples)
    if len(sizes) < folds:
        raise PolyplabError(
            f"{folds} folds need at least {folds} groups (patients, videos or single frames), "
            f"but there are only {len(sizes)}: {abridged(map(group_name, sizes))}"
        )
    totals, drawn = [0] * folds, set()
    for video in sorted(_shuffled(sizes, f"folds/{seed}"), key=lambda video: -sizes[video]):
        smallest = totals.index(min(totals))
        totals[smallest] += sizes[video]
        if smallest == fold:
            drawn.add(video)
    return [s for s in samples if s.video not in drawn], [s for s in samples if s.video in drawn]
