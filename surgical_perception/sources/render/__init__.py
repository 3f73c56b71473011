"""A renderer of endoscopic scenes with exact depth. Lengths are in units of the working distance."""
