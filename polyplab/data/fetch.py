"""Downloading the benchmarks. A data set appears in the data folder whole, or not at all."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import gdown
import pooch

from polyplab.data.benchmarks import data_folder
from polyplab.data.catalog import canonical
from polyplab.data.finder import subfolders
from polyplab.errors import PolyplabError
from polyplab.files import atomic
from polyplab.progress import progress_bar

TERMS = (
    "These data sets are for research and education only. Do not redistribute them, and cite "
    "their authors. The publishers' own terms apply."
)
TIMEOUT = 30  # seconds of silence from a server


@dataclass(frozen=True)
class Archive:
    folder: str  # what it unpacks to, inside the data folder
    url: str
    credit: str
    size: int | None = None
    sha256: str | None = None
    drive: bool = False  # Google Drive asks for a confirmation, which gdown gives


ARCHIVES = {
    "pranet-train": Archive(
        "TrainDataset",
        "https://drive.google.com/uc?id=1YiGHLw4iTvKdvbT6MgwO9zcCv8zJ_Bnb",
        "Kvasir-SEG (Jha et al. 2020) and CVC-ClinicDB (Bernal et al. 2015), "
        "packed by Fan et al. 2020",
        size=418_892_179,
        drive=True,
    ),
    "pranet-test": Archive(
        "TestDataset",
        "https://drive.google.com/uc?id=1Y2z7FD5p5y31vkZwQQomXFRB0HutHyao",
        "Kvasir-SEG (Jha et al. 2020), CVC-ClinicDB (Bernal et al. 2015), CVC-ColonDB and CVC-300 "
        "(Bernal et al. 2012) and ETIS (Silva et al. 2014), packed by Fan et al. 2020",
        size=343_133_116,
        drive=True,
    ),
    "kvasir-seg": Archive(
        "Kvasir-SEG",
        "https://datasets.simula.no/downloads/kvasir-seg.zip",
        "Kvasir-SEG (Jha et al. 2020)",
        sha256="03b30e21d584e04facf49397a2576738fd626815771afbbf788f74a7153478f7",
    ),
}


def archives_for(name: str) -> list[Archive]:
    """The archives that hold `name`: "pranet", one of ARCHIVES, or a benchmark."""
    wanted = canonical(name) or name.lower()
    if wanted in ("pranet", "CVC-ClinicDB"):
        return [ARCHIVES["pranet-train"], ARCHIVES["pranet-test"]]
    if canonical(name):
        return [ARCHIVES["kvasir-seg" if wanted == "Kvasir" else "pranet-test"]]
    if wanted not in ARCHIVES:
        choices = ", ".join(["pranet", *ARCHIVES])
        raise PolyplabError(f"nothing to fetch as {name!r}; choose from {choices}, or a benchmark")
    return [ARCHIVES[wanted]]


def fetch(name: str, root: str | Path | None = None, say: Callable[[str], None] = print) -> Path:
    """Download `name`, such as "kvasir-seg", unless it is there, and return the data folder.

    That is `root`, else POLYPLAB_DATA, else ./data.
    """
    archives, root = archives_for(name), data_folder(root)
    say(TERMS)
    for archive in archives:
        target = root / archive.folder
        if target.is_dir() and any(target.iterdir()):
            say(f"{target} is already there.")
            continue
        say(f"Fetching {target}: {archive.credit}.")
        try:
            _install(archive, target)
        except Exception as error:  # gdown, requests and zipfile share no base class
            raise PolyplabError(
                f"could not fetch {archive.folder}: {' '.join(str(error).split())[:300]}. To place "
                f"it by hand, download {archive.url} in a browser and unpack it as {target}"
            ) from error
    return root


def _install(archive: Archive, target: Path) -> None:
    def download(url: str, packed: str, _: object) -> None:
        if archive.drive:
            gdown.download(url, packed, use_cookies=False, timeout=TIMEOUT)
        else:
            with progress_bar(None, "downloading", 1, unit="B", unit_scale=True) as bar:
                pooch.HTTPDownloader(bar, chunk_size=2**16, timeout=TIMEOUT)(url, packed, None)
        if archive.size and (size := Path(packed).stat().st_size) != archive.size:
            raise ValueError(
                f"received {size:,} bytes, not {archive.size:,}; is the quota used up?"
            )

    pooch.get_logger().setLevel("WARNING")  # it would report every step, with temporary paths
    with atomic(target) as draft:
        unzip, unpacked = pooch.Unzip(extract_dir="unpacked"), draft.with_name("unpacked")
        pooch.retrieve(archive.url, archive.sha256, "download.zip", draft.parent, unzip, download)
        inner = subfolders(unpacked)
        (inner[0] if len(inner) == 1 else unpacked).rename(draft)
        if target.is_dir():
            target.rmdir()  # it is empty, and Windows would not replace it
