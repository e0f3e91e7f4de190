"""The HTTP service. It holds no state besides the snapshot, so it scales by adding replicas."""
