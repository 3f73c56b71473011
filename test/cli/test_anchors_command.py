import numpy as np
import pytest
from command import run

from surgical_perception import UserError
from surgical_perception.cli.anchors import _read_outline
from surgical_perception.sources import open_source
from surgical_perception.sources.images import write_image
from surgical_perception.sources.rendered import RenderedSource


def test_a_point_and_an_outline_follow_the_tissue(tmp_path):
    image = next(iter(RenderedSource(width=321, height=255))).image
    for index in range(4):
        write_image(tmp_path / f"in/{index}.png", np.roll(image, 3 * index, axis=1))
    outline = tmp_path / "margin.csv"
    outline.write_text("\ufeffx;y\r\n60;100\r\n110 100 # tip\r\n\r\n80,140\r\n")
    run("anchors", tmp_path / "in", "--point", "80,60", "--outline", outline, "--out", tmp_path / "out")
    rows = np.genfromtxt(tmp_path / "out/anchors.csv", delimiter=",", names=True)
    np.testing.assert_allclose(rows["u"] - 3 * rows["frame"], [80, 60, 110, 80] * 4, atol=0.7)
    assert rows["visible"].all() and rows["outline"].tolist() == [0, 1, 1, 1] * 4
    assert len(list(open_source(tmp_path / "out/anchors.mp4"))) == 4

    outline.write_text("60,100\n110,5,100,5\n")
    assert "line 2 of" in run("anchors", tmp_path / "in", "--outline", outline, status=1)


def test_an_outline_may_be_quoted_but_a_spreadsheets_error_is_no_comment(tmp_path):
    (file := tmp_path / "margin.csv").write_text('"x","y"\r\n"1.5","2"  # first\r\n,\r\n3;4\r\n')
    assert _read_outline(file) == [(1.5, 2), (3, 4)]
    file.write_text("1,2\n#N/A,4\n")
    with pytest.raises(UserError, match="line 2"):
        _read_outline(file)
