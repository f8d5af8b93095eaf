"""What serving comes to: cost, power, quality, whole tasks and the expected error."""
