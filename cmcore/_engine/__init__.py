"""From a batch of plain arrays to counts: the input rules, the routes and the stores."""
