"""Preprocessing, decoding and drawing, shared by `predict`, the metrics and the generated app.

This folder is copied into each app as it is. So it needs only NumPy, imports its own modules
relatively, and keeps to what Python 3.10 and NumPy 1.x have.
"""
