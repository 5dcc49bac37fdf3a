"""Lower precision: where it goes, how it is calibrated, and the error that it causes."""
