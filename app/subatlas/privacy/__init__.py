"""What `forget` erases from a snapshot (`erasure`), and what `publish` may copy (`allowlist`)."""
