"""What the gateway knows of the cluster and of the keys that its clients want."""
