"""From a graph and boards to C. `pipeline` shows the whole way."""
