# Table 5.
extends: paper
size: small
