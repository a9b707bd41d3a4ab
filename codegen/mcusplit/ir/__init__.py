"""The graph, and its operators with their reference arithmetic. It knows no files and no boards."""
