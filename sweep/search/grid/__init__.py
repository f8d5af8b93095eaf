"""The exact front of a grid."""
