"""Calibration in other ecosystems: a scikit-learn estimator, and export to ONNX."""
