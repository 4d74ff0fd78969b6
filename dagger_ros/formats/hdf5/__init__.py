"""Reads ALOHA and robomimic datasets, with h5py."""
