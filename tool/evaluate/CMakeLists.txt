pqfeed_layer(evaluate COLD PUBLIC pqfeed_run PRIVATE ${XXHASH_LIBRARY})
