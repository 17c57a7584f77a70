# Only the metrics that every row has.
{}
