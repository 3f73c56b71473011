import numpy as np

from surgical_perception.sources.images import write_image
from surgical_perception.training.stills import read_stills


def test_recordings_give_their_left_views_and_not_their_depth_files(scared_root, hamlyn_root):
    stills = list(read_stills([scared_root, hamlyn_root], hold_out=[scared_root / "dataset_1"]))
    assert [still.shape[:2] for still in stills] == [(512, 640), (512, 640), (480, 640), (256, 640)]


def test_a_held_out_folder_is_never_read(tmp_path):
    for grey, name in enumerate(("a/1.png", "a/deep/2.png", "ab/3.png", "4.png")):
        write_image(tmp_path / name, np.full((16, 16, 3), grey, np.uint8))
    assert sorted(still.max() for still in read_stills([tmp_path], [tmp_path / "a"])) == [2, 3]
