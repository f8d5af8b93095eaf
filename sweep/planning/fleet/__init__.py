"""`plan`: the cheapest whole numbers of replicas for several tiers of steady demand."""
