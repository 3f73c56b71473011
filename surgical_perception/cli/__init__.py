"""Arguments in, a call, output for people."""
