"""perception_node, for depth alone."""

from surgical_perception.ros.outputs import DEPTH_OUTPUTS
from surgical_perception.ros.parameters import DepthParameters
from surgical_perception.ros.perception_node import PerceptionNode


class DepthNode(PerceptionNode):
    PARAMETERS = DepthParameters
    OUTPUTS = DEPTH_OUTPUTS
