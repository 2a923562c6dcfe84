"""What a journal's submission checker sees in our figures."""

import pytest
from matplotlib.figure import Figure

from polyplab.viz.style import new_figure, plain, save


def embeds_only_truetype(path):
    content = path.read_bytes()
    return b"/FontFile2" in content and b"/Type3" not in content


@pytest.mark.parametrize("make", [lambda: new_figure()[0], Figure], ids=["ours", "a user's"])
def test_a_kept_pdf_embeds_truetype_and_is_the_same_each_time(make, tmp_path):
    for name in "ab":
        figure = make()
        figure.suptitle(r"Dice, ΔE and $\bar s^2$")
        save(figure, tmp_path / name)
    assert embeds_only_truetype(tmp_path / "a.pdf")
    assert (tmp_path / "a.pdf").read_bytes() == (tmp_path / "b.pdf").read_bytes()


def test_so_does_a_figure_of_ours_that_a_user_saves(tmp_path):
    figure, _ = new_figure(synthetic=True)
    figure.supxlabel(plain(r"$\not mathematics$" + "caf\udce9.png"))
    figure.savefig(tmp_path / "mine.pdf")
    assert embeds_only_truetype(tmp_path / "mine.pdf")
