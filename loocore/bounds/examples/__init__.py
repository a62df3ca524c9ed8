"""The constants and bounds of each model, one family a file."""
