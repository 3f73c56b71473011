"""The nodes. Launch files import this under a Python that may lack torch, so it loads nothing."""
