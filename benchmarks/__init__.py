"""Each suite times indefopt and a peer in the same run. See docs/performance.md."""
