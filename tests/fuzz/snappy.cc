#include <snappy.h>

#include <algorithm>
#include <string>
#include <vector>

#include "format/kernels.h"
#include "format/snappy_elements.h"
#include "fuzz.h"

namespace pqfeed {

/// The input is a stream less its length, which few mutations would leave right.
void Fuzz(Bytes input) {
  const std::vector<std::string> sets = InstructionSets();
  UseInstructionSet(sets[Choose(input, 255) % sets.size()]);
  const size_t part = Choose(input, 65535);
  const std::vector<std::byte> elements(input.begin(), input.end());
  const uint64_t yield = [&] {
    uint64_t sum = 0;
    while (const auto element = TakeSnappyElement(input)) {
      sum += element->length;
    }
    return std::min<uint64_t>(sum, 1 << 17);
  }();
  std::string stream;
  for (uint64_t rest = yield; stream.empty() || rest > 0; rest >>= 7) {
    stream += static_cast<char>((rest & 0x7f) | (rest >= 0x80 ? 0x80 : 0));
  }
  stream.append(reinterpret_cast<const char*>(elements.data()), elements.size());
  std::string theirs;
  const bool sound = snappy::Uncompress(stream.data(), stream.size(), &theirs);
  const Bytes expected = std::as_bytes(std::span(theirs));

  std::vector<std::byte> whole(yield);
  const bool decoded = DecodeSnappy(elements, whole) == SnappyEnd::kExact;
  Require(decoded == sound && (!sound || std::ranges::equal(whole, expected)));
  std::vector<std::byte> start(part % (yield + 1));
  const SnappyEnd end = DecodeSnappy(elements, start);
  if (sound && start.size() < yield) {
    Require(end == SnappyEnd::kOutputFull &&
            std::ranges::equal(start, expected.first(start.size())));
  }
}

}  // namespace pqfeed
