"""Calibrating a stereo rig on a chessboard, and measuring one with it."""
