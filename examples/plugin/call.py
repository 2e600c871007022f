"""Calls bag.sum. SORUS_PLUGIN_PATH must name the plugin's folder, unless it is installed."""

import numpy as np

import sorus

table = np.array([[1.0, 2.0], [10.0, 20.0], [100.0, 200.0]])
print(sorus.call("bag.sum", table, np.array([[0, 2], [1, 1]])))
