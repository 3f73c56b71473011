"""Loading weights, and running a module fast on a device."""
