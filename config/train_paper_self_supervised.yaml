# Table 1, "Surgical-DINO SSL", with the optimiser of AF-SfMLearner.
extends: paper
self_supervised: true
learning_rate: 1.0e-4
weight_decay: 0
