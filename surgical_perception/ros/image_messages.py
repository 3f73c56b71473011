"""Arrays to image messages. cv_bridge would do this, but its builds fail under NumPy 2."""

from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray
from sensor_msgs.msg import CompressedImage, Image
from std_msgs.msg import Header

from surgical_perception.messages.fields import image_fields


def image_message(pixels: NDArray[Any], header: Header) -> Image:
    """rgb8, mono8 or 32FC1."""
    message = Image(header=header, **image_fields(pixels))
    fill_data(message, pixels)
    return message


def compressed_message(rgb: NDArray[np.uint8], header: Header) -> CompressedImage:
    message = CompressedImage(header=header, format="rgb8; jpeg compressed bgr8")
    fill_data(message, cv2.imencode(".jpg", cv2.cvtColor(rgb, cv2.COLOR_RGB2BGR))[1])
    return message


def fill_data(message: Any, array: NDArray[Any]) -> None:
    """The message shares the array's memory, so that must not change before it is published."""
    # The setter would check every byte in Python and copy it, though rclpy's converter takes any buffer.
    message._data = np.ascontiguousarray(array).reshape(-1).view(np.uint8).data
