"""What crosses the wire: the one kind of request, its view, and sums as integers."""
