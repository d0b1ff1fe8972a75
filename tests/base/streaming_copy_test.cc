#include "base/streaming_copy.h"

#include <random>

#include "support/fenced_bytes.h"
#include "support/files.h"

namespace pqfeed::streaming_copy_test {

TEST(CopyToBatch, CopiesAnySizeToAnyAlignment) {
  std::mt19937 random(1);
  const std::string all = RandomBytes(200'000);
  for (int round = 0; round < 100; ++round) {
    const std::string bytes = all.substr(random() % all.size());
    const FencedBytes out(bytes.size());
    CopyToBatch(FencedBytes(bytes).span(), out.data());
    ASSERT_TRUE(out.str() == bytes) << bytes.size() << " bytes";
  }
}

}  // namespace pqfeed::streaming_copy_test
