"""The gateway's handlers of requests, with a module for each subject."""
