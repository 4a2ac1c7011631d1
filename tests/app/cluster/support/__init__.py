"""What the cluster tests share: real clusters, faults, workloads and checks of their results."""
