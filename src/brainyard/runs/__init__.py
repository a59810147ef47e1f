"""The run folder: its layout, its recorders and its best model."""
