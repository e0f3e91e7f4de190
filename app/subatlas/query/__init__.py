"""The query layer: `Atlas`, its request and response types, and the visibility rules."""
