"""From a table of series to quantiles, through GluonTS's transformations and the graph."""
