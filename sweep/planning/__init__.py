"""Fleets for tiers of demand, sizing for a workload, and tasks composed of several models."""
