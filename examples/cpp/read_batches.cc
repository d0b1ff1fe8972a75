// Reads one shuffled epoch of a dataset, and says what that took.

#include <pqfeed/loader.h>

#include <exception>
#include <iostream>

int main(int argc, char** argv) try {
  if (argc != 2) {
    std::cerr << "usage: read_batches DATA\n";
    return 2;
  }
  const auto reader = pqfeed::Reader::Open(argv[1]);
  for (const pqfeed::Column& column : reader->dataset().columns) {
    std::cout << column.name << ": " << column.TypeName() << '\n';
  }

  pqfeed::Loader loader(
      reader, {.batch_size = 8, .shuffle = pqfeed::Shuffle::kSamples, .drop_last = false});
  loader.StartEpoch(1);
  size_t samples = 0;
  size_t bytes = 0;
  while (const auto batch = loader.Next()) {
    samples += batch->rows();
    bytes += batch->column(0).values.size();  // contiguous, row after row
  }
  std::cout << samples << " samples, " << bytes << " bytes in the first column, "
            << reader->stats().io.reads << " reads\n";
  return 0;
} catch (const std::exception& error) {
  std::cerr << "read_batches: " << error.what() << '\n';
  return 1;
}
