"""The chart types. Each holds values and draws them with matplotlib, and reads no snapshot."""
