#!/usr/bin/env python3
"""Each node's executable is a link to this file, whose name says which node to run."""

import sys
from pathlib import Path

name = Path(sys.argv[0]).name
try:
    from surgical_perception.ros.main import run_node
except ImportError:
    sys.exit(f"{name}: error: {sys.executable} cannot import surgical_perception; activate its environment")
run_node(name)
