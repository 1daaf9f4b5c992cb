"""Attention, softmax and norm kernels for the study of verdicts.

They were written from the specification alone, with NumPy, ml_dtypes and plain products. All are emulated on
a CPU, and the causes that each fault accepts are model-labelled.
"""
