# Surgical-DINO as in section 3.2 of the paper: the last row of table 1, and table 4 at rank 4.
size: base
rank: 4
input_scaling: unit
normalise_taps: false
max_depth_m: 0.15
epochs: 50
batch: 8
learning_rate: 1.0e-5
weight_decay: 1.0e-4
anneal: false
