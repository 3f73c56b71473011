"""`surgical-perception depth` and `fuse`, and the files that they write."""
