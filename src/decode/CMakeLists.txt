pqfeed_layer(decode PURE PUBLIC pqfeed_batch pqfeed_plan)
