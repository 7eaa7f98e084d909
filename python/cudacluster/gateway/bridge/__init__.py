"""The part of a `cudacluster.Client` that is `distributed`'s."""
