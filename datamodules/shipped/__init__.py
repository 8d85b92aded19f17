"""The shipped model's training data: public data sets, rendered layers to lay over them, and how they are mixed."""
