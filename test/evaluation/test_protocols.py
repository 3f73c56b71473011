from dataclasses import replace

import cv2
import numpy as np
import pytest

from surgical_perception import Calibration, StereoCalibration
from surgical_perception.evaluation import homography, stereo
from surgical_perception.perception.matches import Matches


@pytest.mark.parametrize(("offset_px", "precision", "auc"), [(0, 1, 1), (2, 1, 0.6), (6, 0, 0)])
def test_the_homography_scores_of_a_known_error(offset_px, precision, auc):
    (pair,) = homography.warped_pairs([np.full((256, 320, 3), 99, np.uint8)], "clean", warps=1)
    points = np.mgrid[8:320:16, 8:256:16].reshape(2, -1).T.astype(np.float32)
    targets = cv2.perspectiveTransform(points[None], pair.homography)[0] + np.float32([offset_px, 0])
    score = homography.score_homographies([(pair, Matches(points, targets, np.ones(len(points))))])
    assert (score.precision, score.recall) == (precision, precision)
    assert (score.ransac_auc_5px, score.dlt_auc_5px) == pytest.approx((auc, auc), abs=1e-3)


def test_stereo_truth_leaves_out_what_the_right_eye_cannot_see_and_holes_count_as_bad():
    left = Calibration.pinhole(100, 40, 100, 100, 50, 20)
    rig = StereoCalibration(left, replace(left, P=left.K @ np.column_stack([np.eye(3), [-0.005, 0, 0]])))
    depth = np.full((40, 100), 0.1, np.float32)
    depth[:, 50:70] = 1 / 30
    truth = stereo.true_disparity(rig, depth)
    assert set(np.flatnonzero(np.isnan(truth[0]))) - {5} == {*range(5), *range(41, 50)}
    np.testing.assert_allclose(truth[0, [20, 60]], [5, 15], rtol=1e-5)

    estimate = truth + 0.5
    estimate[:4], estimate[4:8] = np.nan, estimate[4:8] + 1
    image = np.full((40, 100, 3), 99, np.uint8)
    score = stereo.score_pair(rig, image, image, truth, {"it": estimate})["it"]
    assert (score.coverage, score.bad_1px) == pytest.approx((0.9, 0.2))
