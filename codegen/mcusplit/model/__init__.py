"""From a user's file to a graph in groups, quantised and compressed. It knows no boards."""
