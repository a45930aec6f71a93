"""The HDF5 feature store: immutable shards, and one small index a dataset."""
