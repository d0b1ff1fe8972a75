pqfeed_layer(batch PURE PUBLIC pqfeed_catalog)
