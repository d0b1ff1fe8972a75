pqfeed_layer(storage PUBLIC pqfeed_base PRIVATE Arrow::arrow_shared)
