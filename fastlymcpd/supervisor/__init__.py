"""All that runs as root: host checks, the cgroup tree, nftables, the drop. Then the restart loop."""
