"""Speed benchmarks: the runtime against other serving stacks and against an earlier release."""
