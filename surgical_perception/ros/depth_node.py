"""perception_node, without the tracks."""

from surgical_perception.ros.outputs import DEPTH_OUTPUTS, INSTRUMENT_OUTPUTS
from surgical_perception.ros.parameters import DepthParameters
from surgical_perception.ros.perception_node import PerceptionNode


class DepthNode(PerceptionNode):
    PARAMETERS = DepthParameters
    OUTPUTS = DEPTH_OUTPUTS | INSTRUMENT_OUTPUTS
