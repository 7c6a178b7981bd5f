"""Decoding and drawing, shared by `predict`, the metrics and the generated app.

This folder is copied into each app, beside `frontends`. So it needs only that and NumPy, imports
its own modules relatively, and keeps to what Python 3.10 and NumPy 1.x have.
"""
