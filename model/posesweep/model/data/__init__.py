"""Reading data sets, the prepared format, and batches."""
