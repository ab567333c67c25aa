"""Choose a hider's knob: by attacks on validation rows, or by calibration on test rows.

The forecast and the diagnosis say beforehand what a budget will cost.
"""
