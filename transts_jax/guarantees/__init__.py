"""The mathematics of an audit: which rows to check, intervals, thresholds and prediction sets."""
