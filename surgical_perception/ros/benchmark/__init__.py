"""Times the nodes from the camera's publish to the subscriber's callback."""
