"""A subscription whose QoS suits whichever publishers are there."""

from collections.abc import Callable
from typing import Any

from rcl_interfaces.msg import ParameterDescriptor
from rclpy.node import Node
from rclpy.qos import DurabilityPolicy, QoSPolicyKind, QoSProfile, ReliabilityPolicy
from rclpy.qos_overriding_options import QoSOverridingOptions
from rclpy.subscription import Subscription, SubscriptionEventCallbacks

from surgical_perception.errors import UserError


class MatchingSubscription:
    """A reliable subscriber hears no best-effort camera, and a best-effort one loses large frames.

    Likewise, only a transient-local one hears a CameraInfo that was latched before it came.
    """

    def __init__(self, node: Node, message_type: Any, topic: str, callback: Callable[[Any], None]) -> None:
        """`topic` is a resolved name. Nothing is received until `refresh` is first called."""
        self.topic = topic
        self._node, self._message_type, self._callback = node, message_type, callback
        self._subscription: Subscription | None = None
        self._policies = (ReliabilityPolicy.RELIABLE, DurabilityPolicy.VOLATILE)
        self._pinned = [
            kind
            for kind in (QoSPolicyKind.RELIABILITY, QoSPolicyKind.DURABILITY)
            if self._is_overridden(kind)
        ]

    def refresh(self) -> None:
        policies = self._policies
        if offers := [info.qos_profile for info in self._node.get_publishers_info_by_topic(self.topic)]:
            reliable = all(offer.reliability == ReliabilityPolicy.RELIABLE for offer in offers)
            latched = all(offer.durability == DurabilityPolicy.TRANSIENT_LOCAL for offer in offers)
            policies = (
                ReliabilityPolicy.RELIABLE if reliable else ReliabilityPolicy.BEST_EFFORT,
                DurabilityPolicy.TRANSIENT_LOCAL if latched else DurabilityPolicy.VOLATILE,
            )
        if self._subscription is None or policies != self._policies:
            self._policies = policies
            self._subscribe()

    def close(self) -> None:
        if self._subscription is not None:
            self._node.destroy_subscription(self._subscription)
        self._subscription = None

    def _subscribe(self) -> None:
        self.close()
        reliability, durability = self._policies
        try:
            self._subscription = self._node.create_subscription(
                self._message_type,
                self.topic,
                self._callback,
                # Deep enough that frames in a burst are counted here, not lost unseen in the middleware.
                QoSProfile(depth=5, reliability=reliability, durability=durability),
                # rclpy's warning about a mismatch is only true when the user has pinned a policy.
                event_callbacks=SubscriptionEventCallbacks(use_default_callbacks=bool(self._pinned)),
                qos_overriding_options=QoSOverridingOptions(
                    [QoSPolicyKind.HISTORY, QoSPolicyKind.DEPTH, *self._pinned]
                ),
            )
        except RuntimeError as error:
            raise UserError(f"cannot subscribe to {self.topic}: {error}; check its qos_overrides") from error

    def _is_overridden(self, kind: QoSPolicyKind) -> bool:
        # Left to rclpy, the first policy chosen would be declared read-only and hold for ever.
        descriptor = ParameterDescriptor(description="auto follows the publishers.", read_only=True)
        name = f"qos_overrides.{self.topic}.subscription.{kind.name.lower()}"
        if not self._node.has_parameter(name):
            self._node.declare_parameter(name, "auto", descriptor)
        return self._node.get_parameter(name).value != "auto"
