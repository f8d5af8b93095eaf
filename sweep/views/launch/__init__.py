"""The commands of each serving engine and benchmark client."""
