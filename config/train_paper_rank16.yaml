# Table 4.
extends: paper
rank: 16
