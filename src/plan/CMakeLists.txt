pqfeed_layer(plan PURE PUBLIC pqfeed_catalog)
