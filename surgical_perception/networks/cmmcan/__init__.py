"""CMMCAN, a light network for dense matches between two endoscope images."""

from surgical_perception.networks.cmmcan.network import Cmmcan, CmmcanConfig, Features, Matching, Start

__all__ = ["Cmmcan", "CmmcanConfig", "Features", "Matching", "Start"]
