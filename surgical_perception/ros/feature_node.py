"""perception_node, for features alone."""

from surgical_perception.ros.outputs import FEATURE_OUTPUTS
from surgical_perception.ros.parameters import FeatureParameters
from surgical_perception.ros.perception_node import PerceptionNode


class FeatureNode(PerceptionNode):
    PARAMETERS = FeatureParameters
    OUTPUTS = FEATURE_OUTPUTS
