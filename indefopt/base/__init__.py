"""What every layer shares: errors, array types, plugin parameters, threads and memory."""
