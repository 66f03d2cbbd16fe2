"""Read-only measurements that become check results and artifacts. Private."""
