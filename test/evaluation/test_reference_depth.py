from dataclasses import replace

import numpy as np
import pytest

from surgical_perception import Calibration, UserError
from surgical_perception.evaluation.reference_depth import ct_depth

CAMERA = Calibration.pinhole(200, 100, 100, 100, 100, 50)


@pytest.mark.parametrize(("model", "column"), [("plumb_bob", 190), ("equidistant", 173)])
def test_a_ct_point_lands_where_the_lens_puts_it_and_none_behind_the_camera_does(tmp_path, model, column):
    (tmp_path / "ct.xyz").write_text("45 0 50\n90 0 100\n0 0 -20\n")
    depth = ct_depth(tmp_path / "ct.xyz", replace(CAMERA, D=np.zeros(4), distortion_model=model))
    assert np.isfinite(depth).sum() == 1 and depth[50, column] == pytest.approx(0.05)


@pytest.mark.parametrize("text", ["x y z\n1 2 3\n", "1 2\n", "1 2 -3\n"])
def test_a_bad_ct_file_is_named(tmp_path, text):
    (tmp_path / "ct.xyz").write_text(text)
    with pytest.raises(UserError, match=r"ct\.xyz"):
        ct_depth(tmp_path / "ct.xyz", CAMERA)
