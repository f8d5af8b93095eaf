"""Traffic: request logs, their statistics, and the presets made from public logs."""
