"""Points that a user pins on tissue."""
