pqfeed_layer(engine PUBLIC pqfeed_decode)
