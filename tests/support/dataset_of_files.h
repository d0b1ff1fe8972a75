#pragma once

#include <vector>

#include "base/fail.h"
#include "pqfeed/schema.h"

namespace pqfeed {

inline DatasetInfo DatasetOfFiles(const std::vector<uint64_t>& file_rows) {
  DatasetInfo dataset;
  for (const uint64_t rows : file_rows) {
    dataset.files.push_back(
        {.path = Cat("data/", dataset.files.size()), .first_id = dataset.rows, .rows = rows});
    dataset.rows += rows;
    if (rows > 0) {
      dataset.group_ends.push_back(dataset.rows);
    }
  }
  return dataset;
}

}  // namespace pqfeed
