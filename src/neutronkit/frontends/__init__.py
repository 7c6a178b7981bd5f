"""Front ends: what turns a file's contents into a model's inputs.

Calibration, evaluation, `predict` and the app all run this one source, and the folder is copied
into each app as it is. So it imports its own modules relatively and nothing else of neutronkit,
keeps to Python 3.10 and NumPy 1.x, and imports any other library in the function that needs it.
"""
