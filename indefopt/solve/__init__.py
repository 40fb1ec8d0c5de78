"""How any backend is driven: the protocol, the choice, generation and saddle points."""
