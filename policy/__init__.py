"""How a decider sends or holds a message: aggregates and the burst gate."""
