pqfeed_layer(pages PUBLIC pqfeed_base)
