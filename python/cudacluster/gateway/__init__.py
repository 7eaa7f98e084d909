"""The gateway, through which Dask's `distributed` and the libraries on it use the cluster."""
