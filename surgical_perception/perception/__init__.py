"""The public estimators: images in, NumPy arrays out."""
