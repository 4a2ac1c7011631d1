"""Starting, loading and stopping the servers that are compared. It may import `data` and `peer`."""
