"""Results as tables, JSON and charts. It may import `workloads`."""
