# Table 1, "DINOv2 (fine-tuned)".
extends: paper
rank: 0
