"""`compose`: the front of a task in which several models each play a role."""
