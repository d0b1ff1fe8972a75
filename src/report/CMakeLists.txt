pqfeed_layer(report COLD PUBLIC pqfeed_bench PRIVATE pantor::inja)
