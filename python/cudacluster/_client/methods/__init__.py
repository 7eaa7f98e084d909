"""The methods of `Client`, in one class for each group."""
