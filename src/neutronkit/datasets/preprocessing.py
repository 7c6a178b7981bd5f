"""Moved to neutronkit.preprocessing."""

from neutronkit.preprocessing import Preprocessing as Preprocessing
