"""The field cases of the shared data, the recipes of its review of first use, and the rebuilt bug reports."""

import re
import sys
from pathlib import Path

import lastbit
import numpy as np
import pytest
from ml_dtypes import bfloat16

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "field"))

import corpus
