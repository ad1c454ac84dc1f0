"""Running a site: jars, the local stack, supervision and the demo."""
